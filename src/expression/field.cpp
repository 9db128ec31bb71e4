#include "expression/field.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace dynotune {

Field Field::operator[](const std::string& key) const {
  Field child(nullptr, fmt::format("{}.{}", where_, key));
  if (!*this) return child;
  if (!json_->is_object()) expected("an object");
  if (const auto found = json_->find(key); found != json_->end()) {
    child.json_ = &*found;
    return child;
  }
  const std::string lower = lower_case(key);
  for (const auto& [name, value] : json_->get_ref<const Json::object_t&>()) {
    if (name.size() == key.size() && lower_case(name) == lower) child.json_ = &value;
  }
  return child;
}

std::vector<Field> Field::items() const {
  if (!*this) return {};
  if (!json_->is_array()) return {*this};
  std::vector<Field> items;
  for (const Json& item : *json_)
    items.push_back({&item, fmt::format("{}[{}]", where_, items.size())});
  return items;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!*this) return {};
  if (!json_->is_object()) expected("an object");
  std::vector<std::pair<std::string, Field>> members;
  for (const auto& [name, value] : json_->get_ref<const Json::object_t&>())
    members.emplace_back(name, Field(&value, fmt::format("{}.{}", where_, name)));
  return members;
}

const Json& Field::json() const {
  if (!*this) reject("this is required, and missing");
  return *json_;
}

std::string Field::text() const {
  if (json().is_structured()) expected("a string");
  return json_->is_string() ? json_->get<std::string>() : to_text(*json_);
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> texts;
  for (const Field& item : items()) texts.push_back(item.text());
  return texts;
}

double Field::number() const {
  if (json().is_number()) return json_->get<double>();
  const auto spelled = json_->is_string() ? spelled_number(text()) : std::nullopt;
  if (!spelled) expected("a number");
  return spelled->get<double>();
}

std::int64_t Field::count() const {
  const double value = number();
  if (value < 0 || value >= 0x1p63 || value != std::floor(value))
    expected("a whole number of at least 0");
  return static_cast<std::int64_t>(value);
}

bool Field::flag() const { return *this && choice({"false", "true", "0", "1"}) % 2 == 1; }

Expression Field::expression() const {
  if (json().is_object()) expected("an expression");
  return json_->is_string() ? Expression(text(), where_) : Expression::constant(*json_, where_);
}

size_t Field::choice(std::initializer_list<std::string_view> names) const {
  const std::string given = lower_case(trimmed(text()));
  for (size_t index = 0; index < names.size(); ++index) {
    if (lower_case(names.begin()[index]) == given) return index;
  }
  expected(fmt::format("one of {}", fmt::join(names, ", ")));
}

void Field::reject(std::string_view cause) const { fail<InputError>("{}: {}", where_, cause); }

void Field::expected(std::string_view what) const {
  reject(fmt::format("expected {}, found {:.60}", what, to_text(*json_)));
}

}  // namespace dynotune
