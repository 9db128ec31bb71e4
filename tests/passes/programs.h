#pragma once

#include <cstring>

#include "ir/evaluate.h"
#include "passes/layers.h"
#include "passes/pipeline.h"

// Lowers a network, and runs its regions by the evaluator.
namespace dynotune::test {

inline Program lowered(const Layers& net, const std::string& route,
                       const Calibration& calibration = {},
                       std::span<const Pass> passes = standard_passes()) {
  const auto mentions = [&](const char* knob) { return route.find(knob) != std::string::npos; };
  const Target target{
      .precisions = {Precision::fp32, Precision::fp16, Precision::bf16, Precision::fp8},
      .fuses_attention = [](Precision, std::int64_t depth, std::int64_t) { return depth == 32; },
      .has_further_stores = true,
      .sums_bands = mentions("-fuse:norm"),
      .has_free_epilogues =
          mentions("-fuse:columns") || mentions("-fuse:resize") || mentions("-fuse:sums")};
  Choices choices(Route::parse(route));
  return lower_to_regions(net.graph, target, choices, calibration, &PassResult::verify, passes);
}

/// The regions that run for every inference.
inline std::vector<std::string> work_of(const Program& program) {
  std::vector<std::string> work;
  for (const auto& [region, buffers, site, origins] : program.regions) {
    if (!region.buffers[region.kernel.buffer].is_constant()) work.push_back(region.summary());
  }
  return work;
}

/// Its fp16 operands are rounded, as a device would pack them.
inline ir::Kernel rounding_loop(Region region) {
  for (Operand& operand : region.operands) {
    if (operand.type == DType::f16) operand.element = cast(operand.element, operand.type);
  }
  return region.as_loop();
}

inline TensorMap outputs_of(const Program& program, const Layers& net) {
  std::vector<Tensor> tensors;
  for (const ir::Buffer& buffer : program.buffers) {
    tensors.push_back(buffer.role == ir::Buffer::Role::literal
                          ? buffer.literal
                          : Tensor(buffer.type, {buffer.count}));
  }
  for (const Port& port : program.inputs) tensors[port.buffer] = net.inputs.at(port.name);
  // A part of a concatenation is copied out of the whole for each region, and back.
  const auto place_of = [&](int buffer) -> char* {
    const auto alias = program.aliases.find(buffer);
    if (alias == program.aliases.end() || alias->second.whole == buffer) return nullptr;
    const Tensor& whole = tensors[alias->second.whole];
    return static_cast<char*>(whole.mutable_data()) + alias->second.offset * size_of(whole.type());
  };
  for (const PlacedRegion& placed : program.regions) {
    std::vector<Tensor> own;
    for (const int buffer : placed.buffers) {
      if (const auto place = place_of(buffer))
        std::memcpy(tensors[buffer].mutable_data(), place, tensors[buffer].bytes().size());
      own.push_back(tensors[buffer]);
    }
    const ir::Kernel kernel = rounding_loop(placed.region);
    ir::evaluate_kernel(kernel, own);
    if (placed.region.band_sums) ir::evaluate_kernel(placed.region.band_summing(), own);
    for (const ir::Store& store : kernel.stores()) {
      const Tensor& written = own[store.buffer];
      if (const auto place = place_of(placed.buffers[store.buffer]))
        std::memcpy(place, written.data(), written.bytes().size());
    }
  }
  TensorMap outputs;
  for (const Port& port : program.outputs) outputs[port.name] = tensors[port.buffer];
  return outputs;
}

inline double error_of(const Program& program, const Layers& net) {
  return relative_l2(outputs_of(program, net).at("y"), ir::evaluate(net.graph, net.inputs).at("y"));
}

}  // namespace dynotune::test
