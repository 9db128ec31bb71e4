#include "cpu/tactics.h"

#include "base/error.h"
#include "cpu/attention/attention.h"
#include "cpu/host/compiler.h"
#include "cpu/loops/loops.h"
#include "cpu/onednn/emit.h"
#include "cpu/onednn/library.h"
#include "cpu/products/lowering.h"
#include "cpu/products/operands.h"
#include "cpu/products/winograd.h"

namespace dynotune::cpu {
namespace {

const Knob kWinograd({
    .name = "cpu:winograd",
    .values = {"off", "on"},
    .help = "Offer Winograd's transforms for 3x3 convolutions. They multiply less, and round more: "
            "by about 1e-5 of the result's size.",
    .changes_numerics = true,
});

const Knob kOneDnn({
    .name = "cpu:onednn",
    .values = {"on", "off"},
    .help = "Offer oneDNN's matmuls and convolutions. Without them an engine needs no library.",
});

/// Below this, a plain loop takes a few microseconds, and a choice would only lengthen the build.
constexpr double kFewestFlopsForChoice = 1 << 15;

Tactic plain_loops(const Region& region, bool last_resort) {
  const auto emit = [&region](Emitter& emitter) {
    Region rounded = region;
    for (Operand& operand : rounded.operands) {
      operand.element = rounded_element(operand, region.buffers);
    }
    emit_loop(rounded.as_loop(), emitter, region.is_in_step);
  };
  return {"loops", emit, last_resort};
}

bool suits_depthwise(const Region& region, const ProductSize& size) {
  constexpr std::int64_t kMostUnrolled = 81;
  const std::int64_t depth = element_count(region.operands[1].shape) / region.operands[1].shape[0];
  return region.as<ir::Conv>() != nullptr && size.columns <= 2 && depth <= kMostUnrolled;
}

void add_generated(const Region& region, const ProductSize& size, Choices& choices,
                   std::vector<Tactic>& tactics) {
  if (suits_depthwise(region, size)) {
    tactics.push_back(
        {"depthwise", [&region](Emitter& emitter) { emit_depthwise(region, emitter); }});
    return;
  }
  if (suits_winograd(region) && choices.on(kWinograd)) {
    // With few pixels, reading the larger filters of the larger tile costs more than it saves.
    constexpr std::int64_t kFewestRowsForLargeTiles = 128;
    for (const int tile :
         size.rows < kFewestRowsForLargeTiles ? std::array{2, 4} : std::array{4, 2}) {
      tactics.push_back({fmt::format("winograd:{0}x{0}", tile), [&region, tile](Emitter& emitter) {
                           emit_winograd(region, tile, emitter);
                         }});
    }
  }
  for (const Tiling& tiling : tilings_for(size, choices)) {
    tactics.push_back({"tiles:" + tiling.name(), [&region, tiling](Emitter& emitter) {
                         emit_product(as_product(region, emitter), tiling, emitter);
                       }});
  }
}

}  // namespace

std::vector<Tactic> offer_tactics(const Region& region, Choices& choices) {
  if (region.as<ir::Attention>() != nullptr)
    return {{"queries", [&region](Emitter& emitter) { emit_attention(region, emitter); }}};
  const bool is_product =
      region.operation && region.operation->visit([](const ir::MatMul&) { return true; },
                                                  [](const ir::Conv&) { return true; },
                                                  [](const ir::Attention&) { return false; });
  if (!is_product || region.flops() < kFewestFlopsForChoice) {
    return {plain_loops(region, false)};
  }
  const ProductSize size = product_size(region, choices);
  std::vector<Tactic> tactics;
  if (has_host_compiler()) add_generated(region, size, choices, tactics);
  const bool must_decode = region.operands[1].stays_encoded && has_host_compiler();
  if (region.kernel.domain.size() <= 5 && !must_decode && choices.on(kOneDnn) && has_onednn() &&
      (region.precision != Precision::int8 || onednn().sums_codes_exactly())) {
    tactics.push_back({.name = "onednn",
                       .emit = [&region](Emitter& emitter) { emit_onednn(region, emitter); },
                       .library_version = onednn().version()});
  }
  // A product with a vector has nothing to reuse, so packing may cost more than it saves.
  const bool is_thin = has_host_compiler() && region.as<ir::MatMul>() != nullptr && !must_decode &&
                       std::min(size.rows, size.columns) <= 2;
  tactics.push_back(plain_loops(region, !is_thin));
  return tactics;
}

}  // namespace dynotune::cpu
