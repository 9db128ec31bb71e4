// A narrow MLP as one kernel: two products, with the wide result of the first kept in registers.
#include <algorithm>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/product_pair.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/wgmma.h"
#include "cuda/tensor_core/window_order.h"

namespace dynotune::cuda {
namespace {

/// A thread holds its share of a row of the input and of the result.
constexpr std::int64_t kWidestMlp = 256;

struct MlpTiling {
  bool is_wgmma = false;
  int chunk = 32;
  int slabs = 1;
  int team_warps = 4;
  int teams = 1;
  int stages = 0;
  int residents = 1;

  int warps() const { return team_warps * teams; }
  int rows() const { return team_warps * slabs * 16; }
};

struct Mlp {
  ProductPair pair;
  std::int64_t slices = WindowOrder(pair.first).chunks();
  std::int64_t columns = round_up(pair.second.columns, 32);
  RunCode input = WindowOrder(pair.first).input_code(pair.first);
  /// For estimates; a kernel's own is padded to its chunks.
  RunCode hidden = pair.hidden_code(round_up(pair.first.columns, 32), 8);
  RunCode epilogue = pair.second.epilogue(8, true);

  int chunks(const MlpTiling& tiling) const {
    return static_cast<int>(ceil_div(pair.first.columns, tiling.chunk));
  }
  std::int64_t tiles(const MlpTiling& tiling) const {
    return ceil_div(pair.first.rows(), tiling.rows());
  }
  std::int64_t blocks(const MlpTiling& tiling, const GpuInfo& gpu) const {
    const std::int64_t resident = gpu.multiprocessors * tiling.residents;
    return tiling.teams > 1 ? tiles(tiling) : std::min(tiles(tiling), resident);
  }
  bool streams(const MlpTiling& tiling) const { return tiling.stages < chunks(tiling); }
  std::int64_t stage_bytes(const MlpTiling& tiling) const {
    return 2 * tiling.chunk * (slices * 32 + columns);
  }

  // Shared memory holds the stages, their barriers, and both epilogues' constants.
  std::int64_t barriers_at(const MlpTiling& tiling) const {
    const std::int64_t inbox = tiling.teams > 1 ? 4 * tiling.teams * tiling.rows() * columns : 0;
    return std::max(tiling.stages * stage_bytes(tiling), inbox);
  }
  std::int64_t columns_at(const MlpTiling& tiling) const {
    return barriers_at(tiling) + 16 * tiling.stages;
  }
  std::int64_t hidden_at(const MlpTiling& tiling) const {
    return columns_at(tiling) + staged_column_bytes(epilogue, columns / 8);
  }
  std::int64_t shared_bytes(const MlpTiling& tiling, const RunCode& activation) const {
    return hidden_at(tiling) + staged_column_bytes(activation, chunks(tiling) * tiling.chunk / 8);
  }

  int registers(const MlpTiling& tiling) const {
    constexpr int kWorking = 28;
    const std::int64_t finishing =
        ceil_div(columns / 16, tiling.teams) * epilogue.fetched_registers();
    const std::int64_t multiplying =
        8 * slices + tiling.chunk / 2 +
        (hidden.fetched_loads() > 0 ? tiling.chunk / 16 : 2) * hidden.fetched_registers() +
        (tiling.teams > 1 && !tiling.is_wgmma ? finishing : 0);
    const std::int64_t fetching = 2 * slices * input.fetched_registers() + finishing;
    return static_cast<int>(kWorking + tiling.slabs * (columns / 2 + tiling.chunk / 4 +
                                                       std::max(multiplying, fetching)));
  }

  /// Keeps all the weights if they fit, and else takes a ring.
  bool fit_memory(MlpTiling& tiling, const GpuInfo& gpu) const {
    if (registers(tiling) > registers_per_thread(tiling.warps())) return false;
    const auto fits = [&](int stages) {
      tiling.stages = stages;
      return shared_bytes(tiling, hidden) <= gpu.shared_bytes_per_block;
    };
    const auto fits_ring = [&](int stages) { return stages < chunks(tiling) && fits(stages); };
    if (!fits(chunks(tiling)) &&
        (tiling.teams > 1 || !(fits_ring(4) || fits_ring(3) || (!tiling.is_wgmma && fits_ring(2)))))
      return false;
    tiling.residents =
        std::min(residents_with(registers(tiling), tiling.warps()),
                 gpu.blocks_in_shared_memory(static_cast<int>(shared_bytes(tiling, hidden))));
    return tiling.residents > 0;
  }

  double microseconds(const MlpTiling& tiling, const GpuInfo& gpu) const {
    const GpuCosts costs = costs_of(gpu);
    const double own_tiles = ceil_div(tiles(tiling), gpu.multiprocessors);
    const double waves = std::ceil(own_tiles / tiling.residents);
    // A warp's cycles for one chunk. As measured, its products and its activation hardly overlap.
    const double elements = 16.0 * tiling.slabs * tiling.chunk;
    const double products = elements * (slices * 32 + columns);
    const double tensor = tiling.is_wgmma ? products / (tiling.chunk < 64 ? 510 : 680)
                                          : products / (tiling.slabs == 1 ? 230 : 325);
    const double issue = elements / 32 * (hidden.instructions() + 2);
    const double ends = 6.5 * tiling.slabs * (slices * 32 + columns);
    const double own_chunks = 1.0 * chunks(tiling) / tiling.teams;
    const double busy = own_tiles * tiling.warps() / 4 * (own_chunks * (tensor + issue) + ends);
    const double one_warp = 1150 + own_chunks * (270 + 0.6 * tensor + 1.2 * issue) + ends;
    const double copies = streams(tiling) || tiling.teams > 1 ? own_tiles : own_tiles / waves / 2;
    const double copying = copies * chunks(tiling) * stage_bytes(tiling) / 75;
    const double cycles = overlapped(overlapped(busy, waves * one_warp), copying);
    return costs.direct_launch + overlapped(cycles / costs.cycles_per_microsecond,
                                            pair.memory_microseconds(epilogue, costs));
  }

  void emit(const MlpTiling& tiling, const GpuInfo& gpu, Emitter& emitter) const {
    const std::int64_t width = chunks(tiling) * tiling.chunk;
    const int first = pair.pack_slices(pair.first, slices, width, tiling.chunk, emitter);
    const int second = pair.pack_slices(pair.second, width / 32, columns, columns, emitter);
    const RunCode activation = pair.hidden_code(width, 8);
    TemplateKernel kernel(Template::mlp, emitter, {&input, &activation, &epilogue}, "1, 4, 32");
    kernel.set({{"kRows", pair.first.rows()},
                {"kColumns", pair.second.columns},
                {"kColumnReach", columns},
                {"kSlices", slices},
                {"kChunk", tiling.chunk},
                {"kChunks", chunks(tiling)},
                {"kStages", tiling.stages},
                {"kSlabs", tiling.slabs},
                {"kWarps", tiling.warps()},
                {"kTeams", tiling.teams},
                {"kBlocks", blocks(tiling, gpu)},
                {"kBarriersAt", barriers_at(tiling)},
                {"kColumnsAt", columns_at(tiling)},
                {"kHiddenAt", hidden_at(tiling)},
                {"kWgmma", tiling.is_wgmma},
                {"kBfloat", pair.first.type == DType::bf16}});
    if (tiling.is_wgmma) {
      Wgmma instruction{.columns = tiling.chunk,
                        .type = pair.first.type,
                        .left_in_registers = true,
                        .is_right_transposed = false};
      kernel.add_to_config(wgmma_function("multiply_first", instruction));
      instruction.columns = static_cast<int>(columns);
      kernel.add_to_config(wgmma_function("multiply_second", instruction));
    }
    kernel.emit(PairArguments{input, first, activation, second, epilogue}.call("mlp", kernel),
                {.grid = {static_cast<unsigned>(blocks(tiling, gpu)), 1, 1},
                 .threads = static_cast<unsigned>(32 * tiling.warps()),
                 .shared_bytes = static_cast<unsigned>(shared_bytes(tiling, activation))},
                tiling.residents);
  }
};

std::vector<MlpTiling> mlp_tilings(const Mlp& mlp, const GpuInfo& gpu) {
  std::vector<MlpTiling> tilings;
  const auto offer = [&](MlpTiling tiling) {
    const bool is_idle = tiling.rows() > 16 && tiling.rows() >= 2 * mlp.pair.first.rows();
    if (is_idle || tiling.chunk >= 2 * round_up(mlp.pair.first.columns, 32)) return;
    for (tiling.teams = 1; tiling.teams <= 8 && tiling.warps() <= 16; ++tiling.teams) {
      if (tiling.warps() >= 2 && mlp.chunks(tiling) % tiling.teams == 0 &&
          mlp.fit_memory(tiling, gpu))
        tilings.push_back(tiling);
    }
  };
  for (const int chunk : {32, 64, 128}) {
    for (int groups = 1; groups <= 4 && gpu.has_wgmma(); ++groups)
      offer({.is_wgmma = true, .chunk = chunk, .team_warps = 4 * groups});
  }
  for (const int chunk : {32, 64}) {
    for (const int slabs : {1, 2}) {
      for (const int warps : {1, 2, 4, 8})
        offer({.chunk = chunk, .slabs = slabs, .team_warps = warps});
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> mlp_candidates(const ProductPair& pair, const GpuInfo& gpu) {
  // Through a bottleneck there is little traffic to save.
  if (pair.first.columns < std::max(pair.first.channels, pair.second.columns) ||
      WindowOrder(pair.first).chunks() * 32 > kWidestMlp || pair.second.columns > kWidestMlp)
    return {};
  const auto mlp = std::make_shared<const Mlp>(Mlp{pair});
  std::vector<EstimatedTactic> candidates;
  for (const MlpTiling& tiling : mlp_tilings(*mlp, gpu)) {
    const std::string kind = tiling.is_wgmma ? fmt::format("g{}", tiling.team_warps / 4)
                                             : fmt::format("w{}", tiling.team_warps);
    const std::string name = fmt::format("mlp:{}x{}:{}:k{}{}", tiling.rows(), tiling.chunk, kind,
                                         tiling.teams, mlp->streams(tiling) ? ":ring" : "");
    candidates.push_back(
        {{name, [mlp, tiling, gpu](Emitter& emitter) { mlp->emit(tiling, gpu, emitter); }},
         mlp->microseconds(tiling, gpu),
         kind});
  }
  return candidates;
}

}  // namespace dynotune::cuda
