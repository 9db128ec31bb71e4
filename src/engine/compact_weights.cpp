#include "engine/compact_weights.h"

#include <cmath>
#include <set>

#include "base/log.h"
#include "base/parallel.h"

namespace dynotune {
namespace {

using Types = std::set<DType>;

/// Eight bits and fewer are rounded from fp16, which adds next to nothing to their error. A loop is
/// labelled by what it stores.
DType type_for(const Step& step) {
  if (step.precision == "bf16" || step.precision == name_of(DType::bf16)) return DType::bf16;
  const std::set<std::string_view> narrow{
      "fp16", "fp8", "int8", "int8_weights", "int4", name_of(DType::f16), name_of(DType::u8)};
  return narrow.contains(step.precision) ? DType::f16 : DType::f32;
}

void add_uses(const Plan& plan, std::vector<Types>& by_weight) {
  std::vector<Types> uses(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const Argument& each : step.arguments) uses[each.buffer].insert(type_for(step));
  }
  for (auto step = plan.setup.rbegin(); step != plan.setup.rend(); ++step) {
    Types made;
    for (const auto& [buffer, written] : step->arguments) {
      if (written) made.insert(uses[buffer].begin(), uses[buffer].end());
    }
    for (const Argument& each : step->arguments) uses[each.buffer].insert(made.begin(), made.end());
  }
  for (size_t number = 0; number < uses.size(); ++number) {
    const ir::Buffer& buffer = plan.buffers[number];
    if (buffer.role == ir::BufferRole::weight) by_weight.at(buffer.weight).merge(uses[number]);
  }
}

/// Whether nothing overflowed, and too little vanished to matter.
bool is_only_rounded(const Tensor& wide, const Tensor& narrow) {
  const double step = narrow.type() == DType::f16 ? 0x1p-11 : 0x1p-8;
  double error = 0;
  double size = 0;
  for (std::int64_t k = 0; k < wide.count(); ++k) {
    error += std::pow(narrow.real(k) - wide.real(k), 2);
    size += std::pow(wide.real(k), 2);
  }
  return error <= step * step * size;
}

}  // namespace

std::vector<Tensor> compact_weights(const EngineImage& image) {
  constexpr std::int64_t kFewestElements = 4096;
  std::vector<Tensor> weights = image.model->weights();
  std::vector<Types> uses(weights.size());
  for (const DevicePlans& device : image.devices()) {
    for (const ShapePlan& each : device.plans) {
      if (each.plan) add_uses(*each.plan, uses);
    }
  }
  parallel_for(weights.size(), [&](size_t k) {
    const Tensor& wide = weights[k];
    if (wide.type() != DType::f32 || wide.shape().size() < 2 || wide.count() < kFewestElements ||
        uses[k].size() != 1 || uses[k].contains(DType::f32))
      return;
    Tensor narrow = wide.converted(*uses[k].begin());
    if (is_only_rounded(wide, narrow)) weights[k] = std::move(narrow);
  });
  return weights;
}

void make_compact(EngineImage& image) {
  image.is_compact = true;
  image.checksum.reset();
  log_info(
      "A compact engine keeps only 16 bits of the weights that it multiplies narrow. A wider route "
      "or a comparison with fp32 then needs the ONNX file, and tables and folded weights are "
      "rounded once more than before.");
}

}  // namespace dynotune
