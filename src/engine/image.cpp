#include "engine/image.h"

#include "base/error.h"
#include "base/hash.h"
#include "engine/shape_ranges.h"

namespace dynotune {

std::vector<DevicePlans> EngineImage::devices() const {
  std::vector<DevicePlans> all{*this};
  all.insert(all.end(), other_devices.begin(), other_devices.end());
  return all;
}

void EngineImage::use(DevicePlans plans) {
  other_devices = devices();
  std::erase_if(other_devices,
                [&](const DevicePlans& each) { return each.device_model == plans.device_model; });
  DevicePlans::operator=(std::move(plans));
}

std::vector<onnx::Binding> bindings_of(const DevicePlans& device) {
  std::vector<onnx::Binding> bindings;
  bindings.reserve(device.plans.size());
  for (const ShapePlan& each : device.plans) bindings.push_back(each.binding);
  return bindings;
}

std::string key_of(const onnx::Binding& binding) {
  std::string key;
  for (const auto& [name, shape] : binding.shapes)
    key += fmt::format("{}:{}{}", name.size(), name, shape);
  for (const auto& [name, tensor] : binding.values) key += content_hash(tensor.bytes());
  for (const auto& [extent, axes] : binding.ranges)
    key += fmt::format(" {}{}", extent.range.low, axes);
  for (const auto& [input, output] : binding.aliases) key += fmt::format(" {}={}", input, output);
  if (!binding.waits.empty()) key += content_hash(fmt::format("{}", binding.waits));
  return key;
}

std::string describe(const onnx::Binding& binding) { return describe_span({binding}); }

}  // namespace dynotune
