#pragma once

#include <optional>
#include <string>

#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/pitched_product.h"

namespace dynotune::cuda {

/// The free choices of the staged GEMM for GPUs without wgmma; tc_warp_gemm.cuh explains them.
struct WarpTiling {
  int rows = 0;
  int columns = 0;
  int warps_down = 1;
  int warps_across = 1;
  int teams = 1;
  int split = 1;
  /// The blocks that its shared memory leaves room for.
  int sharing = 1;
  bool half_sums = false;

  int team_warps() const { return warps_down * warps_across; }
  int warps() const { return team_warps() * teams; }
  int slabs() const { return rows / warps_down / 16; }
  int bands() const { return columns / warps_across / 32; }
  /// The runs that a thread finishes.
  int own_patches() const { return static_cast<int>(ceil_div(2 * slabs() * bands(), teams)); }
};

/// All that follows from a tiling for one product.
struct WarpLayout : WarpTiling {
  int row_bytes = 0;
  std::int64_t tiles = 0;
  int steps = 0;
  int stages = 0;
  int shared_bytes = 0;
  /// The patches whose operands a thread fetches at a time, and whether the first of them are
  /// fetched before the products.
  int batch = 0;
  bool fetches_early = false;
  /// The blocks that fit a multiprocessor.
  int residents = 0;

  int team_steps() const { return static_cast<int>(ceil_div(steps, teams * split)); }
  int stage_bytes() const { return (rows + columns) * row_bytes; }
  std::string name() const;
};

/// Nothing if the tiling does not fit the product or the GPU.
std::optional<WarpLayout> lay_out(const WarpTiling& tiling, const PitchedProduct& product,
                                  const RunCode& epilogue, const GpuInfo& gpu);

CostModel cost_model(const WarpLayout& layout, const PitchedProduct& product,
                     const RunCode& epilogue, const GpuInfo& gpu);

}  // namespace dynotune::cuda
