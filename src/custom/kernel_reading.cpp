// Reads a CustomKernel from its description. Only what needs a node is left to be checked later.
#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "custom/description.h"
#include "custom/kernel.h"
#include "expression/tokens.h"

namespace dynotune {
namespace {

constexpr const char* kWorkspaceName = "workspace";
constexpr double kMostConfigurations = 16384;

std::vector<Expression> expressions_in(const Field& list) {
  std::vector<Expression> expressions;
  for (const Field& item : list.items()) expressions.push_back(item.expression());
  return expressions;
}

std::vector<Expression> axes_in(const Field& list) {
  if (list.items().empty() || list.items().size() > 3) list.reject("give one to three sizes");
  return expressions_in(list);
}

void require_distinct_names(const Field& cuda) {
  std::set<std::string> names{kWorkspaceName};
  const auto claim = [&](const std::string& name, const Field& place) {
    if (!is_identifier(name)) place.reject(fmt::format("'{}' is not an identifier", name));
    if (!names.insert(name).second) place.reject(fmt::format("the name '{}' is taken", name));
  };
  for (const char* key : {"inputs", "outputs"}) {
    if (cuda[key].items().empty()) cuda[key].reject("give a name for each of the operator's");
    for (const Field& item : cuda[key].items()) claim(item.text(), item);
  }
  for (const char* key : {"types", "parameters", "constants"}) {
    for (const auto& [name, value] : cuda[key].members()) claim(name, value);
  }
}

}  // namespace

CustomKernel::CustomKernel(const Field& cuda)
    : source_(cuda["source"].text()),
      hash_(content_hash(to_text(cuda.json()))),
      inputs_(cuda["inputs"].texts()),
      outputs_(cuda["outputs"].texts()),
      conditions_(expressions_in(cuda["conditions"])) {
  require_keys(cuda, {"file", "source", "inputs", "outputs", "types", "parameters", "constants",
                      "conditions", "workspace_bytes", "launches", "check"});
  require_distinct_names(cuda);
  for (const auto& [name, tensor] : cuda["types"].members()) {
    types_[name] = slot_named(tensor.text()).value_or(workspace_slot());
    if (types_[name] == workspace_slot())
      tensor.reject(fmt::format("'{}' is no input or output", tensor.text()));
  }
  read_parameters(cuda["parameters"]);
  read_constants(cuda["constants"]);
  if (cuda["workspace_bytes"]) workspace_bytes_ = cuda["workspace_bytes"].expression();
  for (const Field& launch : cuda["launches"].items()) launches_.push_back(read_launch(launch));
  if (launches_.empty()) cuda["launches"].reject("give at least one");
  read_check(cuda["check"]);
}

std::optional<size_t> CustomKernel::slot_named(const std::string& name) const {
  std::vector<std::string> names = inputs_;
  names.insert(names.end(), outputs_.begin(), outputs_.end());
  names.emplace_back(kWorkspaceName);
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

void CustomKernel::read_parameters(const Field& parameters) {
  double count = 1;
  for (const auto& [name, list] : parameters.members()) {
    Json& values = parameters_[name];
    for (const Field& item : list.items()) {
      const Json& value = item.json();
      if (value.is_structured() || (value.is_string() && !is_identifier(item.text())))
        item.reject("a value is a number or one word");
      if (std::count(values.begin(), values.end(), value) > 0) item.reject("it is listed twice");
      values.push_back(value);
    }
    if (values.empty()) list.reject("give at least one value");
    count *= static_cast<double>(values.size());
  }
  if (count > kMostConfigurations) {
    parameters.reject(
        fmt::format("they make {} configurations, and a model takes at most {}; narrow them down "
                    "with `dynotune kernel` first",
                    count, kMostConfigurations));
  }
}

void CustomKernel::read_constants(const Field& constants) {
  std::map<std::string, Expression> waiting;
  for (const auto& [name, value] : constants.members()) waiting.emplace(name, value.expression());
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](const auto& each) {
      return std::ranges::none_of(each.second.names(),
                                  [&](const std::string& name) { return waiting.contains(name); });
    });
    if (ready == waiting.end())
      waiting.begin()->second.reject("the constants read each other in a circle");
    constants_.emplace_back(*ready);
    waiting.erase(ready);
  }
}

CustomKernel::LaunchRule CustomKernel::read_launch(const Field& launch) const {
  require_keys(launch, {"function", "arguments", "grid", "block", "shared_bytes"});
  LaunchRule rule;
  rule.function = launch["function"].text();
  for (const Field& argument : launch["arguments"].items()) {
    if (const auto slot = slot_named(argument.text())) {
      rule.arguments.emplace_back(*slot);
    } else {
      rule.arguments.emplace_back(argument.expression());
    }
  }
  if (rule.arguments.empty()) launch["arguments"].reject("list the function's arguments");
  rule.grid = axes_in(launch["grid"]);
  rule.block = axes_in(launch["block"]);
  if (launch["shared_bytes"]) rule.shared_bytes = launch["shared_bytes"].expression();
  return rule;
}

void CustomKernel::read_check(const Field& check) {
  require_keys(check, {"tolerance", "values"});
  if (check["tolerance"]) tolerance_ = check["tolerance"].number();
  if (!(tolerance_.value_or(0) >= 0)) check["tolerance"].reject("it cannot be negative");
  for (const auto& [name, ends] : check["values"].members()) {
    const size_t slot = slot_named(name).value_or(SIZE_MAX);
    if (slot >= inputs_.size()) ends.reject("there is no input of this name");
    if (ends.items().size() != 2) ends.reject("give the least and the greatest value");
    check_ranges_[slot] = expressions_in(ends);
  }
}

}  // namespace dynotune
