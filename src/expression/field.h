#pragma once

#include <initializer_list>

#include "expression/expression.h"

namespace dynotune {

/// A place in a JSON document, which must outlive it. It reads leniently (any letter case, numbers
/// in quotes, a single item for a list), and its errors give the file, the JSON path and the cause.
class Field {
 public:
  Field(const Json& document, const std::string& file) : json_(&document), where_(file + ": $") {}

  /// False if it is absent or null. Reading such a field throws.
  explicit operator bool() const { return json_ != nullptr && !json_->is_null(); }
  Field operator[](const std::string& key) const;
  /// None if absent.
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  const Json& json() const;
  /// A number gives its digits.
  std::string text() const;
  std::string text_or(const std::string& fallback) const { return *this ? text() : fallback; }
  std::vector<std::string> texts() const;
  double number() const;
  /// A whole number of at least 0.
  std::int64_t count() const;
  /// False if absent.
  bool flag() const;
  /// Text is parsed; anything else is a constant.
  Expression expression() const;

  /// The index of the text in `names`.
  size_t choice(std::initializer_list<std::string_view> names) const;
  /// `names` are in the order of the enumerators.
  template <class Enum>
  Enum choice_or(Enum fallback, std::initializer_list<std::string_view> names) const {
    return *this ? static_cast<Enum>(choice(names)) : fallback;
  }

  const std::string& where() const { return where_; }
  [[noreturn]] void reject(std::string_view cause) const;

 private:
  Field(const Json* json, std::string where) : json_(json), where_(std::move(where)) {}
  [[noreturn]] void expected(std::string_view what) const;

  const Json* json_;
  std::string where_;
};

}  // namespace dynotune
