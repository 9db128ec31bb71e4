// Attention with Hopper's instructions that streams its keys, for sequences of any length.
#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/head_maps.h"
#include "cuda/tensor_core/key_blocks.h"
#include "cuda/tensor_core/wgmma.h"

namespace dynotune::cuda {
namespace {

struct LongTiling {
  int groups = 2;
  int step_keys = 128;
  int residents = 1;
  int stages = 2;

  int queries() const { return 64 * groups; }
  /// A block with a multiprocessor to itself has a whole warpgroup for its copies, whose registers
  /// the others take over.
  bool moves_registers() const { return residents == 1; }
  int warps() const { return 4 * groups + (moves_registers() ? 4 : 1); }
  int registers() const {
    return !moves_registers() ? registers_per_thread(warps() * residents) : groups == 2 ? 232 : 160;
  }
};

struct LongAttention : AttentionWork {
  KeyBlocks blocks{region};
  std::int64_t key_slices = ceil_div(key_depth, 64);
  std::int64_t value_slices = ceil_div(value_depth, 64);

  std::int64_t tiles(const LongTiling& tiling) const { return ceil_div(queries, tiling.queries()); }
  std::int64_t steps(const LongTiling& tiling) const { return ceil_div(keys, tiling.step_keys); }

  std::int64_t shared_bytes(const LongTiling& tiling) const {
    return (tiling.queries() * key_slices +
            tiling.stages * (key_slices + value_slices) * tiling.step_keys) *
               128 +
           8 * (4 * std::int64_t{tiling.stages} + 1) +
           (blocks.needs_table() ? 4 * (steps(tiling) + 1) : 0);
  }

  /// Takes as many stages as fit.
  bool fit(LongTiling& tiling, const GpuInfo& gpu) const {
    constexpr int kWorkingRegisters = 28;
    const int budget = (gpu.shared_bytes_per_block + 1024) / tiling.residents - 1024;
    tiling.stages = 4;
    if (shared_bytes(tiling) > budget) tiling.stages = 2;
    return shared_bytes(tiling) <= budget && steps(tiling) > 1 && tiling.queries() - 64 < queries &&
           kWorkingRegisters + tiling.step_keys * 3 / 4 + round_up(value_depth, 16) / 2 <=
               tiling.registers();
  }

  double estimate(const LongTiling& tiling, const GpuInfo& gpu) const {
    constexpr double kL2BytesPerCycle = 19;
    const double products = (round_up(key_depth, 16) + round_up(value_depth, 16)) / 32.0;
    const double softmax = 5;
    // Each key takes the tensor cores, one group's own chain of work, or its copies.
    const double key = std::max({tiling.groups * 1.06 * overlapped(products, softmax),
                                 (products + 2.2 * softmax) / tiling.residents,
                                 (key_slices + value_slices) * 128 / kL2BytesPerCycle});
    const double masked_steps = blocks.plain_scale() == 0 ? steps(tiling)
                                : blocks.needs_table()    ? 3
                                                          : 0;
    const double masks = masked_steps * tiling.groups * tiling.step_keys *
                         (score.instructions() + score.fetched_loads() * 2);
    const double main = steps(tiling) * (tiling.step_keys * key + 150 * tiling.groups);
    // A mask empties some blocks, and then tiles differ so much that they leave no last wave.
    const double all = 1.0 * heads * tiles(tiling) / gpu.multiprocessors;
    const double turns = blocks.needs_table() ? std::max(all, 1.0) : std::ceil(all);
    const double tile = (blocks.needs_table() && steps(tiling) > 6 ? 0.7 : 1) * main + masks +
                        5000.0 / tiling.residents;
    return 1.2 + turns * tile / kCyclesPerMicrosecond;
  }

  std::int64_t section_heads(const GpuInfo& gpu) const {
    const std::int64_t fitting = gpu.l2_bytes / 2 / (keys * (key_depth + value_depth) * 2);
    std::int64_t count = blocks.needs_table() ? std::clamp<std::int64_t>(fitting, 1, heads) : 1;
    while (heads % count != 0) --count;
    return count;
  }

  void emit(const LongTiling& tiling, const GpuInfo& gpu, Emitter& emitter) const {
    const HeadMaps maps(region, emitter);
    const BlockTables tables = blocks.needs_table()
                                   ? blocks.emit_tables(tiling.queries(), tiling.step_keys, emitter)
                                   : BlockTables{.kinds = {.strides = Shape(4)}};
    const View& kinds = tables.kinds;
    const Shape row_strides = tables.bests ? tables.bests->strides : Shape(3);
    const RunCode tiled_score = score_with_packed_parts(emitter);
    const DType type = region.operands[0].type;
    TemplateKernel kernel(Template::long_attention, emitter, {&tiled_score, &epilogue});
    set_sizes(kernel);
    kernel.set({{"kKeyChunks", ceil_div(key_depth, 16)},
                {"kGroups", tiling.groups},
                {"kStepKeys", tiling.step_keys},
                {"kStages", tiling.stages},
                {"kTiles", tiles(tiling)},
                {"kSectionHeads", section_heads(gpu)},
                {"kTakesTurns", tiling.moves_registers()},
                {"kConsumerRegisters", tiling.moves_registers() ? tiling.registers() : 0},
                {"kHasKinds", blocks.needs_table()},
                {"kKindsOfBatch", kinds.strides[0]},
                {"kKindsOfHead", kinds.strides[1]},
                {"kKindsOfTile", kinds.strides[2]},
                {"kHasBits", tables.bits.has_value()},
                {"kRowsOfBatch", row_strides[0]},
                {"kRowsOfHead", row_strides[1]}});
    kernel.add_to_config(
        fmt::format("static constexpr float kPlainScale = {:a};", blocks.plain_scale()));
    kernel.add_to_config(wgmma_function("multiply_keys", {tiling.step_keys, type}));
    kernel.add_to_config(
        wgmma_function("multiply_values", {.columns = static_cast<int>(round_up(value_depth, 16)),
                                           .type = type,
                                           .left_in_registers = true}));
    tiled_score.print(kernel.writer(), "Score", "tc::head_in_section<Config>()");
    epilogue.print(kernel.writer(), "Epilogue", "tc::head_in_section<Config>()");
    std::vector<std::string> pointers;
    for (const auto& table :
         {blocks.needs_table() ? std::optional(kinds) : std::nullopt, tables.bests, tables.bits})
      pointers.push_back(table ? kernel.writer().pointer(table->buffer) : "nullptr");
    kernel.emit(
        fmt::format("tc::long_attention<Config>(map0, map1, map2, {{{}}}, Score{{arguments}}, "
                    "Epilogue{{arguments}})",
                    fmt::join(pointers, ", ")),
        {.grid = {static_cast<unsigned>(heads * tiles(tiling)), 1, 1},
         .threads = static_cast<unsigned>(32 * tiling.warps()),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling)),
         .tensor_maps = maps.add_to(kernel, tiling.step_keys)},
        tiling.residents);
  }
};

}  // namespace

std::vector<EstimatedTactic> long_attention_candidates(const Region& region, const GpuInfo& gpu) {
  constexpr std::array<LongTiling, 7> kTilings{
      {{2, 64}, {2, 128}, {3, 64}, {3, 96}, {3, 128}, {1, 128, 2}, {1, 64, 3}}};
  if (!gpu.has_wgmma()) return {};
  const auto kernel =
      std::make_shared<const LongAttention>(LongAttention{AttentionWork(region, 2)});
  std::vector<EstimatedTactic> candidates;
  for (LongTiling tiling : kTilings) {
    if (!kernel->fit(tiling, gpu)) continue;
    const auto emit = [kernel, tiling, gpu](Emitter& emitter) {
      kernel->emit(tiling, gpu, emitter);
    };
    candidates.push_back({{fmt::format("wgmma_flash:{}x{}:r{}", tiling.queries(), tiling.step_keys,
                                       tiling.residents),
                           emit},
                          kernel->estimate(tiling, gpu),
                          fmt::format("wgmma_flash {}", tiling.queries())});
  }
  return candidates;
}

}  // namespace dynotune::cuda
