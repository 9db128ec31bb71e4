// Fused attention for sm_80 and later, and for sequences of any length.
#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/attention_work.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/template_kernel.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

struct AttentionTiling {
  int warp_queries = 16;
  int query_warps = 1;
  int warp_keys = 64;
  int key_warps = 1;
  int stages = 1;

  int queries() const { return warp_queries * query_warps; }
  int keys() const { return warp_keys * key_warps; }
  int warps() const { return query_warps * key_warps; }
};

struct WarpAttention : AttentionWork {
  int key_chunks = static_cast<int>(ceil_div(key_depth, 16));
  int value_chunks = static_cast<int>(ceil_div(value_depth, 16));

  std::int64_t tiles(const AttentionTiling& tiling) const {
    return ceil_div(queries, tiling.queries());
  }
  std::int64_t steps(const AttentionTiling& tiling) const { return ceil_div(keys, tiling.keys()); }

  int shared_bytes(const AttentionTiling& tiling) const {
    const int key_pitch = key_chunks * 32 + 16;
    const int stage = tiling.keys() * (key_pitch + value_chunks * 32 + 16);
    return std::max(tiling.queries() * key_pitch + tiling.stages * stage,
                    tiling.queries() * tiling.key_warps * (value_chunks * 16 + 8) * 4);
  }

  int registers(const AttentionTiling& tiling) const {
    const int slabs = tiling.warp_queries / 16;
    return 32 + slabs * (value_chunks * 8 + std::min(key_chunks, 8) * 4 + tiling.warp_keys / 2) +
           tiling.warp_keys / 16 *
               (score.fetched_registers() * 2 * slabs + score.column_registers());
  }

  CostModel cost_model(const AttentionTiling& tiling, const GpuInfo& gpu) const {
    const double blocks = ceil_div(heads * tiles(tiling), gpu.multiprocessors);
    const double residents = std::min(residents_with(registers(tiling), tiling.warps()),
                                      gpu.shared_bytes_per_block / shared_bytes(tiling));
    const double chunks = key_chunks + value_chunks;
    const double slabs = tiling.warp_queries / 16.0;
    const double warp =
        ceil_div(ceil_div(keys, 16), tiling.key_warps) * (slabs * (chunks * 8 + 70) + chunks * 6) +
        steps(tiling) * 100 + slabs * value_chunks * 50;
    const double work = warp * std::max(blocks * tiling.warps() / 4, 1.5);
    const double copies = blocks * keys * chunks * 0.7;
    // The rest is fitted to short sequences.
    const double long_surcharge = keys > 512 ? 1.5 : 1;
    return [=, waves = std::ceil(blocks / residents)](const GpuCosts& costs) {
      const double busy =
          std::hypot(work * costs.flash_work_factor, copies * costs.flash_copy_factor);
      return costs.flash_launch + (long_surcharge * busy + waves * costs.flash_wave_cycles) /
                                      costs.cycles_per_microsecond;
    };
  }

  void print_operands(codegen::SourceWriter& writer, const std::vector<PlainRows>& operands,
                      const std::string& head) const {
    const RunSpace space{.heads = heads};
    writer.open("struct Operands : Arguments");
    writer.bind(space.head(), head);
    for (size_t number = 0; number < operands.size(); ++number) {
      const auto& [buffer, start, pitch] = operands[number];
      writer.open(fmt::format("TC_INLINE tc::Rows {}() const",
                              std::array{"queries", "keys", "values"}[number]));
      const std::string offset = writer.value(ir::substitute(start, point_of(space)));
      writer.line(fmt::format("return {{(const char*)({} + {}), {}}};", writer.pointer(buffer),
                              offset, 2 * pitch));
      writer.close();
    }
    writer.close(";");
  }

  void emit(const AttentionTiling& tiling, Emitter& emitter) const {
    std::vector<PlainRows> operands;
    operands.reserve(3);
    for (size_t k = 0; k < 3; ++k) operands.push_back(plain_rows(region.operands[k], emitter));
    const RunCode tiled_score = score_with_packed_parts(emitter);
    TemplateKernel kernel(Template::warp_attention, emitter, {&tiled_score, &epilogue});
    set_sizes(kernel);
    kernel.set({{"kKeyDepth", round_up(key_depth, 8)},
                {"kValueDepth", round_up(value_depth, 8)},
                {"kWarpQueries", tiling.warp_queries},
                {"kQueryWarps", tiling.query_warps},
                {"kWarpKeys", tiling.warp_keys},
                {"kKeyWarps", tiling.key_warps},
                {"kStages", tiling.stages}});
    const std::string head = fmt::format("(int)(blockIdx.x / {})", tiles(tiling));
    print_operands(kernel.writer(), operands, head);
    tiled_score.print(kernel.writer(), "Score", head);
    epilogue.print(kernel.writer(), "Epilogue", head);
    kernel.emit(
        "tc::warp_attention<Config>(Operands{arguments}, Score{arguments}, Epilogue{arguments})",
        {.grid = {static_cast<unsigned>(heads * tiles(tiling)), 1, 1},
         .threads = static_cast<unsigned>(32 * tiling.warps()),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling))},
        std::min(residents_with(registers(tiling), tiling.warps()), 4));
  }
};

std::vector<AttentionTiling> attention_tilings(const WarpAttention& kernel, const GpuInfo& gpu) {
  constexpr std::array<std::array<int, 3>, 15> kWarpGrids{{{16, 1, 1},
                                                           {16, 1, 2},
                                                           {16, 1, 4},
                                                           {16, 1, 8},
                                                           {16, 2, 2},
                                                           {16, 2, 4},
                                                           {16, 2, 1},
                                                           {16, 4, 1},
                                                           {16, 4, 2},
                                                           {16, 7, 1},
                                                           {16, 8, 1},
                                                           {16, 13, 1},
                                                           {32, 2, 1},
                                                           {32, 4, 1},
                                                           {32, 7, 1}}};
  std::vector<AttentionTiling> tilings;
  for (const auto& [warp_queries, query_warps, key_warps] : kWarpGrids) {
    for (const int warp_keys : {16, 32, 64, 128}) {
      AttentionTiling tiling{warp_queries, query_warps, warp_keys, key_warps};
      const std::int64_t steps = kernel.steps(tiling);
      const bool has_idle_warps =
          (tiling.queries() > 16 && tiling.queries() >= 2 * kernel.queries) ||
          (tiling.keys() > 16 && tiling.keys() >= 2 * kernel.keys);
      if (has_idle_warps || (warp_keys == 16 && steps > 2 && kernel.value_chunks <= 8)) continue;
      tiling.stages =
          static_cast<int>(std::min<std::int64_t>(steps, std::max(128 / tiling.keys(), 2)));
      while (tiling.stages > 2 && kernel.shared_bytes(tiling) > gpu.shared_bytes_per_block)
        tiling.stages = static_cast<int>(std::bit_floor(tiling.stages - 1U));
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> warp_attention_candidates(const Region& region, const GpuInfo& gpu) {
  const auto kernel =
      std::make_shared<const WarpAttention>(WarpAttention{AttentionWork(region, 4)});
  std::vector<EstimatedTactic> candidates;
  for (const AttentionTiling& tiling : attention_tilings(*kernel, gpu)) {
    if (kernel->shared_bytes(tiling) > gpu.shared_bytes_per_block ||
        kernel->registers(tiling) > registers_per_thread(tiling.warps())) {
      continue;
    }
    candidates.push_back(
        estimated({fmt::format("flash:{}x{}:w{}x{}", tiling.queries(), tiling.keys(),
                               tiling.query_warps, tiling.key_warps),
                   [kernel, tiling](Emitter& emitter) { kernel->emit(tiling, emitter); }},
                  kernel->cost_model(tiling, gpu), gpu, fmt::format("flash {}", tiling.queries())));
  }
  return candidates;
}

}  // namespace dynotune::cuda
