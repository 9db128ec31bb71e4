#include "onnx/segments/waits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace dynotune::onnx {
namespace {

/// Null unless the elements of `read` could be the sizes of a tensor's axes.
std::optional<Shape> as_axis_sizes(const Tensor& read) {
  if (read.type() == DType::boolean || read.count() > ir::kMaxRank) return {};
  double product = 1;
  for (const double element : read.reals()) {
    if (element < 0 || element != std::floor(element)) return {};
    product *= std::max(element, 1.0);
  }
  return product <= INT32_MAX ? std::optional(read.integers()) : std::nullopt;
}

}  // namespace

std::vector<std::string> handed_over(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Output& output : graph.outputs()) {
    if (is_handed_over(output.name)) names.push_back(output.name);
  }
  return names;
}

std::string cause_of_wait(const std::vector<ir::Requirement>& requirements) {
  for (const ir::Requirement& each : requirements) {
    if (each.origin.starts_with(kWaitPrefix)) return each.origin.substr(kWaitPrefix.size());
  }
  return {};
}

std::vector<std::string> sizes_read(const Binding& binding) {
  std::vector<std::string> names;
  for (const std::vector<std::string>& wait : binding.waits)
    std::ranges::copy_if(wait, std::back_inserter(names), is_size);
  return names;
}

std::string dimension_of_size(std::string_view name, size_t element) {
  name.remove_prefix(kSizePrefix.size());
  return element == 0 ? std::string(name) : fmt::format("{}[{}]", name, element);
}

void set_size(Binding& binding, const std::string& name, const Tensor& read) {
  const std::optional<Shape> sizes = as_axis_sizes(read);
  binding.shapes[name] = sizes.value_or(read.shape());
  if (!sizes) binding.values[name] = read;
}

}  // namespace dynotune::onnx
