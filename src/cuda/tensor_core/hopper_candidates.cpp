// The tilings of the Hopper GEMM that are worth a thought.
#include <array>
#include <memory>
#include <set>

#include "base/error.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/hopper_layout.h"

namespace dynotune::cuda {
namespace {

/// Tiles and the groups that take them, leaving out those that mostly hold padding.
std::vector<HopperTiling> tile_shapes(const Product& product, bool half_sums) {
  constexpr std::array<HopperTiling, 11> kGroupings{{
      {.rows = 64, .groups = 1},
      {.rows = 128, .groups = 1},
      {.rows = 128, .groups = 2},
      {.rows = 192, .groups = 3},
      {.rows = 256, .groups = 2},
      {.rows = 64, .groups = 2, .alternate = true},
      {.rows = 64, .groups = 3, .alternate = true},
      {.rows = 128, .groups = 2, .alternate = true},
      {.rows = 128, .groups = 3, .alternate = true},
      {.rows = 192, .groups = 2, .alternate = true},
      {.rows = 256, .groups = 2, .alternate = true},
  }};
  std::vector<HopperTiling> shapes;
  for (HopperTiling tiling : kGroupings) {
    if (tiling.rows > 64 && tiling.rows > product.rows() * 3 / 2) continue;
    tiling.half_sums = half_sums;
    for (tiling.columns = 32; tiling.columns <= 256; tiling.columns += 32) {
      const bool narrower_does =
          tiling.columns > 32 && ceil_div(product.columns, tiling.columns - 32) ==
                                     ceil_div(product.columns, tiling.columns);
      if (!narrower_does) shapes.push_back(tiling);
    }
  }
  return shapes;
}

std::vector<HopperTiling> clusterings(const HopperTiling& alone, const Product& product) {
  std::vector<HopperTiling> tilings{alone};
  // A shallow product copies too little for sharing to pay.
  if (product.channels * product.taps() * product.element_bytes() <= 256) return tilings;
  if (product.rows() > alone.rows) tilings.emplace_back(alone).cluster_rows = 2;
  if (product.columns > alone.columns) tilings.emplace_back(alone).cluster_columns = 2;
  if (!alone.alternate && alone.sum_registers() <= 64) {
    for (const int split : {2, 3, 4, 6, 8}) tilings.emplace_back(alone).split = split;
  }
  return tilings;
}

struct HopperWork {
  PitchedProduct product;
  RunCode epilogue;
};

void add_residencies(HopperTiling tiling, const std::shared_ptr<const HopperWork>& work,
                     const GpuInfo& gpu, std::vector<EstimatedTactic>& candidates) {
  std::set<std::pair<int, int>> seen;
  for (const int residents : {2, 1, 3}) {
    tiling.residents = residents;
    const auto layout = lay_out(tiling, work->product, work->epilogue, gpu);
    if (!layout || !seen.emplace(layout->stages, layout->blocks).second) continue;
    const auto emit = [work, layout](Emitter& emitter) {
      emit_hopper_gemm(*layout, work->product, work->epilogue, emitter);
    };
    candidates.push_back({{layout->name(), emit},
                          estimate_microseconds(*layout, work->product, work->epilogue, gpu),
                          fmt::format("wgmma {} {} {} {}", tiling.alternate, tiling.split > 1,
                                      tiling.halo, tiling.rows)});
  }
}

}  // namespace

std::vector<EstimatedTactic> hopper_gemm_candidates(const Product& product,
                                                    const TacticRequest& request) {
  if (!request.gpu.has_wgmma()) return {};
  const PitchedProduct by_pixel = pitched(product);
  const RunCode epilogue = product.epilogue(8, true);
  const std::vector<HopperTiling> shapes = tile_shapes(product, sums_in_half(product, request));
  std::vector<EstimatedTactic> candidates;
  for (const bool halo : {false, true}) {
    const auto work = std::make_shared<const HopperWork>(
        HopperWork{halo ? by_pixel : by_pixel.with_lines_merged(), epilogue});
    for (HopperTiling shape : shapes) {
      shape.halo = halo;
      for (const HopperTiling& tiling : clusterings(shape, product)) {
        add_residencies(tiling, work, request.gpu, candidates);
      }
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
