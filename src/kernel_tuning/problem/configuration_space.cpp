#include "kernel_tuning/problem/configuration_space.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"
#include "expression/tokens.h"

namespace dynotune::kernel_tuning {
namespace {

enum class ValueType { integer, unsigned_integer, real, wide_real, boolean, text };

/// Undoes quotes around a number, and the float that `/` gives. Null if it cannot be of `type`.
Json as_type(Json value, ValueType type) {
  if (value.is_structured()) return {};
  if (type == ValueType::text) return value;
  if (value.is_string()) {
    const std::string word = lower_case(trimmed(value.get<std::string>()));
    if (word == "true" || word == "false") return word == "true";
    value = spelled_number(word).value_or(Json());
  }
  if (!value.is_number_float()) return value;
  const double real = value.get<double>();
  if (!std::isfinite(real)) return {};
  const bool whole = real == std::floor(real) && std::abs(real) < 0x1p53;
  const bool wants_real = type == ValueType::real || type == ValueType::wide_real;
  return whole && !wants_real ? Json(static_cast<std::int64_t>(real)) : value;
}

std::optional<int> default_choice(const Field& field, const Parameter& parameter, ValueType type) {
  const std::vector<Field> given = field["Default"].items();
  if (given.empty()) return std::nullopt;
  const auto found = std::ranges::find(parameter.values, as_type(given[0].json(), type));
  // Real files keep a default that is no longer among the values.
  if (found == parameter.values.end()) return std::nullopt;
  return found - parameter.values.begin();
}

void add_parameter(const Field& field, ConfigurationSpace& space) {
  Parameter parameter{.name = std::string(trimmed(field["Name"].text()))};
  if (!is_identifier(parameter.name))
    field["Name"].reject(fmt::format("{:.60} is not an identifier", to_text(parameter.name)));
  const ValueType type = field["Type"].choice_or(
      ValueType::text, {"int", "uint", "float", "double", "bool", "string"});

  const Expression values = field["Values"].expression();
  Json list = values.evaluate(space.constants);
  if (!list.is_array()) list = Json::array({list});
  if (list.empty()) values.reject("there are no values");
  std::set<Json> seen;
  for (const Json& given : list) {
    const Json value = as_type(given, type);
    if (value.is_null()) {
      values.reject(fmt::format("{:.40} is not a value of type {}", to_text(given),
                                field["Type"].text_or("string")));
    }
    if (seen.insert(value).second) parameter.values.push_back(value);
  }
  const std::optional<int> chosen = default_choice(field, parameter, type);
  parameter.default_choice = chosen.value_or(0);
  space.has_defaults = space.has_defaults || chosen;

  // As in Kernel Tuner, a second declaration replaces the first.
  const auto earlier = std::ranges::find(space.parameters, parameter.name, &Parameter::name);
  (earlier == space.parameters.end() ? space.parameters.emplace_back() : *earlier) = parameter;
}

Json read_constants(const ProblemFile& file) {
  Json constants = Json::object();
  for (const auto& [name, value] : file.extension()["Constants"].members())
    constants[name] = value.expression().evaluate();

  const Field problem_size = file.kernel()["ProblemSize"];
  Json sizes = Json::array();
  for (const Field& item : problem_size.items()) {
    const Expression size = item.expression();
    // A size that depends on a parameter is known only at a launch.
    for (const std::string& name : size.names()) {
      if (!constants.contains(name)) return constants;
    }
    sizes.push_back(size.count(constants));
  }
  if (!sizes.empty()) constants["ProblemSize"] = problem_size.json().is_array() ? sizes : sizes[0];
  return constants;
}

}  // namespace

ConfigurationSpace::ConfigurationSpace(const ProblemFile& file) : constants(read_constants(file)) {
  const Field section = file.top()["ConfigurationSpace"];
  section.json();
  for (const Field& field : section["TuningParameters"].items()) add_parameter(field, *this);
  if (parameters.empty()) section["TuningParameters"].reject("there are no parameters");

  for (const Field& condition : section["Conditions"].items()) {
    const Field text = condition.json().is_string() ? condition : condition["Expression"];
    expressions_.push_back(text.expression());
    condition_texts.push_back(text.text());
  }
  extend({});
}

void ConfigurationSpace::extend(const std::vector<Parameter>& more) {
  parameters.insert(parameters.end(), more.begin(), more.end());
  conditions = std::make_shared<Conditions>(parameters, expressions_, constants);
}

Json ConfigurationSpace::scope(const Json& configuration) const {
  Json scope = constants;
  for (const Parameter& parameter : parameters) {
    scope[parameter.name] =
        configuration.value(parameter.name, parameter.values[parameter.default_choice]);
  }
  return scope;
}

Json ConfigurationSpace::scope_of_lists() const {
  Json scope = constants;
  for (const Parameter& parameter : parameters) scope[parameter.name] = parameter.values;
  return scope;
}

}  // namespace dynotune::kernel_tuning
