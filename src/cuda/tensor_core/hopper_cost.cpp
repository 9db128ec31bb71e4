// How long the Hopper GEMM takes.
#include <algorithm>

#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/hopper_layout.h"

namespace dynotune::cuda {
namespace {

/// The functions give the clock cycles of one multiprocessor for one tile.
struct HopperCost {
  const HopperLayout& layout;
  const PitchedProduct& product;
  const RunCode& epilogue;
  const GpuInfo& gpu;

  /// A cluster lies inside one group of multiprocessors, so large ones leave some over.
  int usable = layout.cluster_size() > 2 ? gpu.multiprocessors * 10 / 11 : gpu.multiprocessors;
  std::int64_t busy_tiles =
      product.busy(layout.tiles_down) * layout.tiles_across * layout.cluster_size();
  std::int64_t busy_blocks = std::min<std::int64_t>(layout.blocks, busy_tiles);
  double sharing = ceil_div(busy_blocks, usable);
  double tiles = ceil_div(busy_tiles, usable);
  double turns = ceil_div(busy_tiles, busy_blocks);
  double steps = layout.block_steps();
  int fitting = gpu.blocks_in_shared_memory(layout.shared_bytes);
  double overlap = room_for_next(gpu.multiprocessors * fitting, busy_blocks);

  double products() const {
    const double instructions =
        steps * layout.step_taps * layout.rows / 64 * product.row_bytes() / 32;
    const double issuers = (layout.alternate ? 1 : layout.groups) * sharing;
    // A narrow instruction waits for its left operand to come from shared memory.
    return instructions * std::max(layout.columns / 2, 16 + layout.columns / 4) +
           steps * 55 / issuers;
  }

  double copies() const {
    const double rows = std::ceil(steps / layout.input_steps) * layout.input_rows;
    const double input =
        rows * std::min(1.0 * layout.all_rows / layout.input_rows, 1.0) * product.row_bytes();
    const double early = overlap * std::min(layout.stages / steps, 1.0);
    const double weights = steps * layout.step_taps * layout.columns * product.row_bytes() *
                           (layout.keep_weights ? (1 - early) / turns : 1 - early / turns);
    const double from_l2 =
        (input / layout.cluster_columns + weights / layout.cluster_rows) * busy_tiles / tiles;
    return std::max({(input + weights) / 128, from_l2 / 11000, rows * 1.84});
  }

  /// A stage is filled again only a round trip after it was emptied.
  double round_trips() const {
    if (layout.stages >= steps * turns) return 0;
    return steps / std::max(layout.stages - 1, 1) * 900 / sharing;
  }

  double finish() const {
    const double elements = 1.0 * layout.rows * layout.columns / layout.split;
    const double arithmetic = elements * (epilogue.instructions() + 1) / 100;
    const double stores = elements * result_bytes(epilogue) / 100;
    return overlapped(arithmetic, stores) +
           134 / (layout.alternate ? layout.groups : 1.0) / sharing;
  }

  double exchange() const { return layout.split > 1 ? layout.rows * layout.columns * 4 / 17.3 : 0; }

  double all_tiles() const {
    // With three stages, only one is on its way while two are in use.
    const double stalls = layout.stages <= 3 && layout.stages < steps ? 1.08 : 1;
    const double main = stalls * overlapped(overlapped(products(), copies()), round_trips());
    const bool hides_epilogue = layout.alternate || (sharing > 1 && turns > 1);
    return hides_epilogue ? (tiles - 1) * overlapped(main, finish()) + main + finish()
                          : tiles * (main + finish() + exchange());
  }

  /// What was seen to cost time, for reasons that the rest of the model lacks.
  double surcharge() const {
    const bool shares_copies = layout.cluster_rows * layout.cluster_columns > 1;
    const bool takes_turns_by_chance = sharing > 1 && turns > 1 && !layout.alternate;
    const bool writes_half_lines = layout.columns == 32 && layout.tiles_across > 1 && turns > 2;
    const bool fetches_late = layout.fetch_ahead < layout.columns / 32 && turns > 1;
    return (shares_copies ? 1.04 : 1) * (takes_turns_by_chance ? 1.06 : 1) *
           (writes_half_lines ? 1.3 : 1) * (fetches_late ? 1.08 : 1);
  }

  double latency_microseconds() const {
    return 0.85 + 1.24 * (1 - overlap) + (layout.cluster_size() > 1 ? 0.17 : 0) +
           (layout.residents == 2 ? 0 : 0.05);
  }
};

}  // namespace

double estimate_microseconds(const HopperLayout& layout, const PitchedProduct& product,
                             const RunCode& epilogue, const GpuInfo& gpu) {
  const HopperCost cost{layout, product, epilogue, gpu};
  return copy_microseconds(product.copied_bytes) + cost.latency_microseconds() +
         cost.surcharge() * overlapped(cost.all_tiles() / kCyclesPerMicrosecond,
                                       memory_microseconds(product, epilogue));
}

}  // namespace dynotune::cuda
