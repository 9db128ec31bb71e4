#include "kernel_tuning/problem/geometry.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr std::array<const char*, 3> kAxisNames{"X", "Y", "Z"};
constexpr int kKernelTunerBlockSize = 256;

/// Kernel Tuner's files name block sizes that they do not tune.
bool names_absent_block_size(const Expression& expression, const Json& scope) {
  return std::ranges::any_of(kBlockSizeNames, [&](const char* name) {
    return expression.names().contains(name) && !scope.contains(name);
  });
}

}  // namespace

Geometry::Axis Geometry::kernel_tuner_axis(const Field& kernel, size_t index, const Json& scope) {
  Axis axis;
  const Field local = kernel["LocalSize"][kAxisNames[index]];
  if (scope.contains(kBlockSizeNames[index])) {
    axis.block = Expression(kBlockSizeNames[index], local.where());
    axis.divisors = {axis.block};
  } else if (local && !names_absent_block_size(local.expression(), scope)) {
    axis.block = local.expression();
    axis.divisors = {axis.block};
  } else if (index == 0) {
    axis.block = Expression::constant(kKernelTunerBlockSize);
  }

  const std::vector<Field> sizes = kernel["ProblemSize"].items();
  if (index < sizes.size()) axis.extent = sizes[index].expression();
  const std::vector<Field> divisors = kernel[fmt::format("GridDiv{}", kAxisNames[index])].items();
  if (!divisors.empty()) axis.divisors.clear();
  for (const Field& field : divisors) {
    const Expression divisor = field.expression();
    const bool is_block = divisor.syntax().value == kBlockSizeNames[index];
    axis.divisors.push_back(is_block ? axis.block : divisor);
  }
  return axis;
}

Geometry::Axis Geometry::global_size_axis(const Field& kernel, size_t index, bool counts_threads) {
  Axis axis;
  const Field global = kernel["GlobalSize"][kAxisNames[index]];
  const Field local = kernel["LocalSize"][kAxisNames[index]];
  if (global || index == 0) axis.extent = global.expression();
  if (local || index == 0) axis.block = local.expression();
  if (counts_threads) axis.divisors = {axis.block};
  return axis;
}

Geometry::Geometry(const Field& kernel, Language language, const Json& scope)
    : follows_kernel_tuner_(!kernel["ProblemSize"].items().empty()) {
  // A function needs no launch sizes.
  if (runs_on_host(language) && !follows_kernel_tuner_) return;
  const bool counts_threads =
      kernel["GlobalSizeType"].choice_or(language == Language::opencl, {"CUDA", "OpenCL"});
  for (size_t index = 0; index < axes_.size(); ++index) {
    Axis& axis = axes_[index];
    axis = follows_kernel_tuner_ ? kernel_tuner_axis(kernel, index, scope)
                                 : global_size_axis(kernel, index, counts_threads);
    axis.block.require_names(scope);
    axis.extent.require_names(scope);
    for (const Expression& divisor : axis.divisors) divisor.require_names(scope);
  }
  if (const Field shared = kernel["SharedMemory"]) shared_bytes_ = shared.expression();
  shared_bytes_.require_names(scope);
}

Launch Geometry::launch(const Json& scope) const {
  Launch launch{.shared_bytes = shared_bytes_.count(scope)};
  for (size_t index = 0; index < axes_.size(); ++index) {
    const auto positive = [&](const Expression& size) {
      const std::int64_t value = size.count(scope);
      if (value == 0) fail<UndefinedValue>("a launch size along {} is 0", kAxisNames[index]);
      return value;
    };
    const Axis& axis = axes_[index];
    launch.block[index] = positive(axis.block);
    launch.grid[index] = positive(axis.extent);
    for (const Expression& divisor : axis.divisors)
      launch.grid[index] = ceil_div(launch.grid[index], positive(divisor));
  }
  return launch;
}

std::array<std::int64_t, 3> Geometry::block(const Json& scope) const {
  return {axes_[0].block.count(scope), axes_[1].block.count(scope), axes_[2].block.count(scope)};
}

std::set<std::string> Geometry::block_names() const {
  std::set<std::string> names;
  for (const Axis& axis : axes_) names.insert(axis.block.names().begin(), axis.block.names().end());
  return names;
}

}  // namespace dynotune::kernel_tuning
