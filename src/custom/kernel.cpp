#include "custom/kernel.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "expression/operators.h"

namespace dynotune {
namespace {

/// A string could be the model's, so none may become source.
Json number_of(const Expression& expression, const Json& scope) {
  const Json value = expression.evaluate(scope);
  if (!is_numeric(value))
    expression.reject(fmt::format("expected a number, found {:.60}", python_text(value)));
  return value;
}

std::array<std::int64_t, 3> sizes_along(const std::vector<Expression>& axes, const Json& scope) {
  std::array<std::int64_t, 3> sizes{1, 1, 1};
  for (size_t axis = 0; axis < axes.size(); ++axis) sizes.at(axis) = axes[axis].count(scope);
  return sizes;
}

}  // namespace

Json CustomKernel::scope_of(const CustomCall& call) const {
  Json scope = call.attributes;
  for (const std::string& name : inputs_) scope[name] = nullptr;
  for (const CustomTensor& input : call.inputs) scope[inputs_.at(input.slot)] = input.shape;
  for (size_t k = 0; k < outputs_.size(); ++k) scope[outputs_[k]] = call.outputs.at(k).shape;
  for (const CustomTensor& tensor : call.tensors()) {
    for (const auto& [name, slot] : types_) {
      if (slot == tensor.slot) scope[name] = dynotune::name_of(tensor.type);
    }
  }
  return scope;
}

void CustomKernel::add_constants(Json& scope) const {
  for (const auto& [name, expression] : constants_) scope[name] = number_of(expression, scope);
}

std::vector<Json> CustomKernel::configurations(const CustomCall& call, size_t limit) const {
  Json scope = scope_of(call);
  const auto is_allowed = [&](const Json& configuration) {
    scope.update(configuration);
    try {
      add_constants(scope);
      return std::ranges::all_of(
          conditions_, [&](const Expression& each) { return is_true(each.evaluate(scope)); });
    } catch (const UndefinedValue&) {
      return false;
    }
  };
  size_t count = 1;
  for (const auto& [name, values] : parameters_) count *= values.size();
  std::vector<Json> allowed;
  for (size_t number = 0; number < count && allowed.size() < limit; ++number) {
    Json configuration = Json::object();
    size_t rest = number;
    for (const auto& [name, values] : std::views::reverse(parameters_)) {
      configuration[name] = values[rest % values.size()];
      rest /= values.size();
    }
    if (is_allowed(configuration)) allowed.push_back(std::move(configuration));
  }
  return allowed;
}

std::string CustomKernel::name_of(const Json& configuration) {
  std::string name = kCustomFamily;
  for (const auto& [parameter, value] : configuration.items())
    name += fmt::format(":{}={}", parameter, python_text(value));
  return name;
}

KernelInstance CustomKernel::instance(const CustomCall& call, const Json& configuration) const {
  Json scope = scope_of(call);
  scope.update(configuration);
  add_constants(scope);
  KernelInstance made;
  made.definitions = configuration;
  for (const auto& [name, expression] : constants_) made.definitions[name] = scope[name];
  for (const CustomTensor& tensor : call.tensors()) {
    for (const auto& [name, slot] : types_) {
      if (slot == tensor.slot) made.types[name] = tensor.type;
    }
  }
  made.workspace_bytes = workspace_bytes_.count(scope);
  for (const LaunchRule& rule : launches_) {
    KernelInstance::Launch& launch = made.launches.emplace_back();
    launch.function = rule.function;
    for (const auto& argument : rule.arguments) {
      KernelInstance::Argument& given = launch.arguments.emplace_back();
      if (const auto* slot = std::get_if<size_t>(&argument)) {
        given.slot = *slot;
      } else {
        given.number = number_of(std::get<Expression>(argument), scope);
      }
    }
    launch.grid = sizes_along(rule.grid, scope);
    launch.block = sizes_along(rule.block, scope);
    launch.shared_bytes = rule.shared_bytes.count(scope);
  }
  return made;
}

std::optional<std::array<double, 2>> CustomKernel::check_range(const CustomCall& call,
                                                               size_t slot) const {
  const auto found = check_ranges_.find(slot);
  if (found == check_ranges_.end()) return std::nullopt;
  const Json scope = scope_of(call);
  const std::array ends{found->second[0].real(scope), found->second[1].real(scope)};
  if (!(ends[0] <= ends[1])) found->second[1].reject("it is below the least value");
  return ends;
}

}  // namespace dynotune
