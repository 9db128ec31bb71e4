// Attention with Hopper's instructions, for short sequences.
#include <algorithm>
#include <memory>
#include <set>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/head_maps.h"
#include "cuda/tensor_core/wgmma.h"

namespace dynotune::cuda {
namespace {

struct HeadTiling {
  int groups = 1;
  int turns = 1;
  int steps = 1;
};

struct HopperAttention : AttentionWork {
  std::int64_t tiles = ceil_div(queries, 64);
  std::int64_t key_slices = ceil_div(key_depth, 64);
  std::int64_t value_slices = ceil_div(value_depth, 64);

  std::int64_t step_keys(const HeadTiling& tiling) const {
    return round_up(ceil_div(keys, tiling.steps), 16);
  }
  std::int64_t head_blocks(const HeadTiling& tiling) const {
    return ceil_div(tiles, tiling.groups * tiling.turns);
  }
  std::int64_t barrier_offset(const HeadTiling& tiling) const {
    return tiling.groups * key_slices * 64 * 128 +
           tiling.steps * step_keys(tiling) * (key_slices + value_slices) * 128 +
           ceil_div(keys, 2) * score.column_registers() * 4;
  }
  std::int64_t shared_bytes(const HeadTiling& tiling) const {
    return barrier_offset(tiling) + 8 * (2 * tiling.steps + tiling.groups);
  }
  /// For what the scores need from memory, if it is little enough to be loaded ahead; else 0.
  std::int64_t early_registers(const HeadTiling& tiling) const {
    const std::int64_t count = step_keys(tiling) / 4 * score.fetched_registers();
    return count <= 64 ? count : 0;
  }
  std::int64_t registers(const HeadTiling& tiling) const {
    const std::int64_t scores = step_keys(tiling) / 2;
    const std::int64_t results = value_slices * 32;
    return round_up(
        40 + early_registers(tiling) +
            (tiling.steps > 1 ? scores + results : std::max(scores, scores / 2 + results)),
        8);
  }
  int residents(const HeadTiling& tiling, const GpuInfo& gpu) const {
    return std::min(static_cast<int>(512 / (registers(tiling) * tiling.groups)),
                    gpu.blocks_in_shared_memory(static_cast<int>(shared_bytes(tiling))));
  }

  bool fits(const HeadTiling& tiling, const GpuInfo& gpu) const {
    const bool has_idle_groups =
        (tiling.groups - 1) * tiling.turns >= tiles || tiling.groups * (tiling.turns - 1) >= tiles;
    return !has_idle_groups && step_keys(tiling) <= 256 && registers(tiling) <= 255 &&
           (tiling.steps - 1) * step_keys(tiling) < keys && residents(tiling, gpu) > 0;
  }

  double estimate(const HeadTiling& tiling, const GpuInfo& gpu) const {
    const double blocks = ceil_div(heads * head_blocks(tiling), gpu.multiprocessors);
    const double slices = key_slices + value_slices;
    const double tile = keys * (1.6 * slices + 3 + score.instructions()) + 250 * (tiling.steps + 1);
    const double turns = 1.0 * tiles / head_blocks(tiling) / tiling.groups;
    // Groups that start together also multiply together, and hide less of each other's softmax.
    const double busy = blocks * tiling.groups * turns * (tiling.groups > 1 ? 0.85 : 0.75);
    // Where keys fill the shared memory, only a block's own groups hide each other's waits.
    const bool is_alone = gpu.blocks_in_shared_memory(static_cast<int>(shared_bytes(tiling))) < 2;
    const double exposed = is_alone && blocks > 1 ? 0.7 + 0.6 / tiling.groups : 1;
    const double cycles =
        tile * std::max(busy * exposed, tiling.turns * 1.1) + blocks * keys * slices * 1.5;
    return 1.2 + cycles / kCyclesPerMicrosecond;
  }

  void emit(const HeadTiling& tiling, int resident_blocks, Emitter& emitter) const {
    const HeadMaps maps(region, emitter);
    const DType type = region.operands[0].type;
    TemplateKernel kernel(Template::hopper_attention, emitter, {&score, &epilogue});
    set_sizes(kernel);
    kernel.set({{"kKeyChunks", ceil_div(key_depth, 16)},
                {"kGroups", tiling.groups},
                {"kTurns", tiling.turns},
                {"kSteps", tiling.steps},
                {"kStepKeys", step_keys(tiling)},
                {"kFetchEarly", early_registers(tiling) > 0},
                {"kBarrierOffset", barrier_offset(tiling)}});
    kernel.add_to_config(
        wgmma_function("multiply_keys", {static_cast<int>(step_keys(tiling)), type}));
    kernel.add_to_config(wgmma_function("multiply_values",
                                        {.columns = 64, .type = type, .left_in_registers = true}));
    const std::string head = fmt::format("(int)(blockIdx.x / {})", head_blocks(tiling));
    score.print(kernel.writer(), "Score", head);
    epilogue.print(kernel.writer(), "Epilogue", head);
    kernel.emit(
        "tc::hopper_attention<Config>(map0, map1, map2, Score{arguments}, Epilogue{arguments})",
        {.grid = {static_cast<unsigned>(heads * head_blocks(tiling)), 1, 1},
         .threads = static_cast<unsigned>(128 * tiling.groups),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling)),
         .tensor_maps = maps.add_to(kernel, step_keys(tiling))},
        resident_blocks);
  }
};

}  // namespace

std::vector<EstimatedTactic> hopper_attention_candidates(const Region& region, const GpuInfo& gpu) {
  const ir::Expr& key_count = region.as<ir::Attention>()->key_count;
  if (!gpu.has_wgmma() || (key_count.defined() && key_count->has_load)) return {};
  const auto kernel =
      std::make_shared<const HopperAttention>(HopperAttention{AttentionWork(region, 2)});
  std::vector<EstimatedTactic> candidates;
  for (const std::int64_t steps : std::set{ceil_div(kernel->keys, 256), ceil_div(kernel->keys, 128),
                                           ceil_div(kernel->keys, 64)}) {
    for (int groups = 1; groups <= 4; ++groups) {
      for (int turns = 1; turns <= 4; ++turns) {
        const HeadTiling tiling{groups, turns, static_cast<int>(steps)};
        if (!kernel->fits(tiling, gpu)) continue;
        const auto emit = [kernel, tiling,
                           residents = kernel->residents(tiling, gpu)](Emitter& emitter) {
          // Packed parts can change what the score keeps in shared memory.
          HopperAttention tiled = *kernel;
          tiled.score = kernel->score_with_packed_parts(emitter);
          tiled.emit(tiling, residents, emitter);
        };
        candidates.push_back(
            {{fmt::format("wgmma_attention:g{}:t{}:s{}", groups, turns, steps), emit},
             kernel->estimate(tiling, gpu),
             fmt::format("wgmma {}", steps)});
      }
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
