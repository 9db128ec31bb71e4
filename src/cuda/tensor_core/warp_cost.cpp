// How long the staged GEMM for GPUs without wgmma takes.
#include <algorithm>

#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/warp_layout.h"

namespace dynotune::cuda {

CostModel cost_model(const WarpLayout& layout, const PitchedProduct& product,
                     const RunCode& epilogue, const GpuInfo& gpu) {
  const double blocks = ceil_div(product.busy(layout.tiles) * layout.split, gpu.multiprocessors);
  const double waves = std::ceil(blocks / layout.residents);
  const double chunks = layout.row_bytes / 32.0;
  const double instructions = chunks * layout.slabs() * layout.bands() * 4;
  const double fragments = chunks * (layout.slabs() + 2 * layout.bands()) * layout.warps();
  const double patch_instructions = layout.split > 1 ? 0 : 8 * (epilogue.instructions() + 1);
  const double patch_moves = (layout.split > 1 ? 4 : result_bytes(epilogue)) / 2;
  const double partial_bytes =
      product.fullness * layout.split * product.rows() * product.columns * 4;
  const auto instruction_cycles = is_integer(product.type)        ? &GpuCosts::mma_int8_cycles
                                  : product.type == DType::f8e4m3 ? &GpuCosts::mma_fp8_cycles
                                                                  : &GpuCosts::mma_half_cycles;
  return [=, traffic = Traffic(product, epilogue),
          copied = product.copied_bytes](const GpuCosts& costs) {
    // Cycles of one block's step and of its epilogue, first as a share of the multiprocessor.
    const double products = instructions * costs.*instruction_cycles;
    const double copies = layout.teams * layout.stage_bytes() / 512.0 * costs.mma_copy_cycles *
                          (layout.row_bytes < 128 ? costs.mma_short_row_factor : 1);
    const double step = overlapped(overlapped(products * layout.warps() / 4, copies),
                                   fragments * costs.mma_fragment_cycles);
    const double arithmetic = layout.own_patches() * patch_instructions * costs.mma_finish_cycles;
    const double finish =
        overlapped(arithmetic * layout.warps() / 4,
                   layout.own_patches() * layout.warps() * patch_moves * costs.mma_store_cycles);
    // Then as the time that it takes with the multiprocessor to itself.
    const double one_warp =
        costs.mma_step_cycles + overlapped(products, chunks * costs.mma_chunk_cycles);
    const double landing =
        layout.team_steps() > layout.stages ? costs.mma_landing_cycles / (layout.stages - 1) : 0;
    const double alone = costs.mma_block_cycles +
                         layout.team_steps() * overlapped(std::max(step, one_warp), landing) +
                         std::max(finish, arithmetic);
    const double shared = layout.team_steps() * step + finish;
    const double cycles = std::max(overlapped(waves * alone, (blocks - waves) * shared),
                                   blocks * shared + costs.mma_block_cycles);
    const double adding =
        layout.split > 1 ? costs.split_launch + partial_bytes / costs.split_bytes_per_microsecond
                         : 0;
    return costs.mma_launch + copy_microseconds(copied, costs) + adding +
           overlapped(cycles / costs.cycles_per_microsecond, traffic.microseconds(costs));
  };
}

}  // namespace dynotune::cuda
