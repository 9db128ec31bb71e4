// How long the staged GEMM for GPUs without wgmma takes.
#include <algorithm>

#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/warp_layout.h"

namespace dynotune::cuda {
namespace {

/// The functions give the clock cycles of one multiprocessor.
struct WarpCost {
  WarpLayout layout;
  DType type;
  bool is_windowed;
  double all_blocks;
  /// Of the busiest multiprocessor.
  double blocks;
  /// What a warp's epilogue issues for one patch, and moves in units of 512 bytes.
  double patch_instructions;
  double patch_moves;

  double chunks() const { return layout.row_bytes / 32.0; }
  double step_bytes() const { return layout.teams * layout.stage_bytes(); }

  /// Of one warp in one step.
  double products(const GpuCosts& costs) const {
    const double each = is_integer(type) || layout.half_sums ? costs.mma_int8_cycles
                        : type == DType::f8e4m3              ? costs.mma_fp8_cycles
                                                             : costs.mma_half_cycles;
    return chunks() * layout.slabs() * layout.bands() * 4 * each;
  }

  /// For how long one step of a block keeps the multiprocessor busy.
  double step(const GpuCosts& costs) const {
    const double copies = step_bytes() / 512 * costs.mma_copy_cycles *
                          (layout.row_bytes < 128 ? costs.mma_short_row_factor : 1);
    const double fragments = chunks() * (layout.slabs() + 2 * layout.bands()) * layout.warps();
    return overlapped(overlapped(products(costs) * layout.warps() / 4, copies),
                      fragments * costs.mma_fragment_cycles);
  }

  /// How long it takes if no other block shares the multiprocessor.
  double lone_step(double busy, const GpuCosts& costs) const {
    const double one_warp =
        products(costs) + costs.mma_step_cycles + (is_windowed ? costs.mma_window_cycles : 0);
    const bool refills = layout.team_steps() > layout.stages;
    return overlapped(std::max(busy, one_warp),
                      refills ? costs.mma_landing_cycles / (layout.stages - 1) : 0);
  }

  double start_and_end(const GpuCosts& costs) const {
    const double exchanged =
        layout.teams > 1 ? layout.warps() * layout.slabs() * layout.bands() * 4 : 0;
    return costs.mma_block_cycles + exchanged * costs.mma_exchange_cycles;
  }

  double all(const GpuCosts& costs) const {
    const double steps = layout.team_steps();
    const double busy_step = step(costs);
    const double arithmetic = layout.own_patches() * patch_instructions * costs.mma_finish_cycles;
    const double stores = layout.own_patches() * patch_moves * costs.mma_store_cycles;
    const double finish = layout.warps() * overlapped(arithmetic / 4, stores);
    const double busy = steps * busy_step + finish;
    const double lone =
        start_and_end(costs) + steps * lone_step(busy_step, costs) + std::max(finish, arithmetic);
    const double waves = std::ceil(blocks / layout.residents);
    const double unhidden =
        costs.mma_unhidden_share * std::min(waves * (lone - busy), (blocks - waves) * busy);
    return overlapped(std::max(waves * lone, blocks * busy + start_and_end(costs)) + unhidden,
                      all_blocks * steps * step_bytes() / costs.mma_copy_bytes_per_cycle);
  }
};

}  // namespace

CostModel cost_model(const WarpLayout& layout, const PitchedProduct& product,
                     const RunCode& epilogue, const GpuInfo& gpu) {
  const bool is_split = layout.split > 1;
  const auto all_blocks = static_cast<double>(product.busy(layout.tiles) * layout.split);
  const WarpCost cost{layout,
                      product.type,
                      product.is_windowed(),
                      all_blocks,
                      std::ceil(all_blocks / gpu.multiprocessors),
                      is_split ? 0 : 8.0 * (epilogue.instructions() + 1),
                      (is_split ? 4 : result_bytes(epilogue)) / 2};
  const double partial_bytes =
      product.fullness * layout.split * product.rows() * product.columns * 4;
  return [=, traffic = Traffic(product, epilogue),
          copied = product.copied_bytes](const GpuCosts& costs) {
    const double adding =
        is_split ? costs.split_launch + partial_bytes / costs.split_bytes_per_microsecond : 0;
    return costs.mma_launch + copy_microseconds(copied, costs) + adding +
           overlapped(cost.all(costs) / costs.cycles_per_microsecond, traffic.microseconds(costs));
  };
}

}  // namespace dynotune::cuda
