#include "engine/runtime.h"

#include <algorithm>

namespace dynotune {

Runtime::Runtime(std::shared_ptr<Compiler> compiler, EngineImage image, bool strict_shapes)
    : compiler_(std::move(compiler)),
      image_(std::move(image)),
      strict_shapes_(strict_shapes),
      specialised_(kSpecialisedBytes) {
  for (const ShapePlan& each : image_.plans) {
    if (each.binding.ranges.empty()) {
      built_[key_of(each.binding)] = with_constants(each.plan);
    } else {
      ranges_.push_back({each, with_constants(each.plan)});
    }
  }
}

std::shared_ptr<LoadedPlan> Runtime::with_constants(std::shared_ptr<const Plan> plan) {
  // Making them may take kernels, which a device that only compiles cannot run.
  std::vector<DeviceMemory> constants(plan->buffers.size());
  if (backend().device().can_run) constants = compiler_->constants().load(*plan);
  return std::make_shared<LoadedPlan>(LoadedPlan{std::move(plan), std::move(constants)});
}

std::optional<std::map<std::string, Shape>> Runtime::smallest_built(
    const std::map<std::string, Shape>& shapes) const {
  std::optional<std::map<std::string, Shape>> best;
  std::int64_t least = 0;
  for (const ShapePlan& each : image_.plans) {
    if (!each.binding.waits.empty()) continue;
    // A range serves the shape itself, or the nearest that it holds.
    onnx::Binding padded = each.binding;
    for (const auto& [extent, axes] : each.binding.ranges) {
      std::int64_t size = extent.range.low;
      for (const auto& [name, axis] : axes) {
        if (shapes.contains(name) && axis < std::ssize(shapes.at(name)))
          size = std::max(size, shapes.at(name)[axis]);
      }
      for (const auto& [name, axis] : axes)
        padded.shapes[name][axis] = std::min(size, extent.range.high);
    }
    std::int64_t elements = 0;
    bool covers = true;
    for (const auto& [name, built] : padded.shapes) {
      elements += element_count(built);
      covers &= !shapes.contains(name) ||
                std::ranges::equal(built, shapes.at(name), std::greater_equal());
    }
    if (!covers || (best && elements >= least)) continue;
    best = padded.shapes;
    least = elements;
  }
  return best;
}

}  // namespace dynotune
