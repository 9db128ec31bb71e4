// The GEMM that loads straight into registers, and so takes any expression as its input.
#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/window_order.h"

namespace dynotune::cuda {
namespace {

struct DirectTiling {
  int warp_rows = 16;
  int columns = 32;
  int warps_down = 1;
  int warps_deep = 1;
  /// The chunks that a warp holds at a time.
  int batch = 1;
  bool fetch_early = false;
  int registers = 0;

  int warps() const { return warps_down * warps_deep; }
  int rows() const { return warp_rows * warps_down; }
  int pieces() const { return warp_rows / 4 * (columns / 32); }
  int residents() const { return std::clamp(2048 / (registers * warps()), 1, 32); }
  int shared_bytes() const { return warps_deep > 1 ? warps() * pieces() * 512 : 0; }
};

struct DirectGemm {
  Product product;
  WindowOrder order{product};
  RunCode input = order.input_code(product);
  RunCode epilogue = product.epilogue(4);

  std::int64_t blocks(const DirectTiling& tiling) const {
    return ceil_div(product.rows(), tiling.rows()) * ceil_div(product.columns, tiling.columns);
  }
  std::int64_t rounds(const DirectTiling& tiling) const {
    return ceil_div(order.chunks(), tiling.warps_deep * tiling.batch);
  }

  /// Holds as much of the depth at a time as the registers allow.
  bool fit_registers(DirectTiling& tiling, const GpuInfo& gpu) const {
    constexpr int kWorking = 24;
    constexpr int kMostGatheredLoads = 64;
    // Where warps are plenty, more of them hide latency better than more loads in each.
    const bool is_crowded = blocks(tiling) * tiling.warps() > 10 * gpu.multiprocessors;
    const int available =
        std::min(registers_per_thread(tiling.warps()), is_crowded ? 128 : 208) - kWorking;
    const int thread_rows = tiling.warp_rows / 8;
    const int sums = tiling.pieces() * 4;
    const int per_chunk =
        tiling.columns / 2 + thread_rows * input.fetched_registers() + input.column_registers();
    const int own_pieces = static_cast<int>(ceil_div(tiling.pieces(), tiling.warps_deep));
    const int finishing =
        own_pieces * epilogue.fetched_registers() +
        (tiling.warps_deep > 1 ? own_pieces : tiling.columns / 32) * epilogue.column_registers();
    tiling.fetch_early = sums + per_chunk + finishing <= available && finishing <= 48;
    const int held = sums + (tiling.fetch_early ? finishing : 0);
    const int most =
        std::min((available - held) / per_chunk,
                 kMostGatheredLoads / std::max(thread_rows * input.fetched_loads(), 1));
    if (most < 1 || sums + finishing > available) return false;
    const std::int64_t share = ceil_div(order.chunks(), tiling.warps_deep);
    tiling.batch = static_cast<int>(ceil_div(share, ceil_div(share, most)));
    tiling.registers = kWorking + std::max(held + tiling.batch * per_chunk, sums + finishing);
    return true;
  }

  CostModel cost_model(const DirectTiling& tiling, const GpuInfo& gpu) const {
    const std::int64_t busy = product.busy(blocks(tiling));
    const double tiles = ceil_div(busy, gpu.multiprocessors);
    const double warp_chunks = rounds(tiling) * tiling.batch;
    const double chunks = warp_chunks * tiling.warps();
    const double slabs = tiling.warp_rows / 8.0;
    const double elements = tiling.rows() * tiling.columns;
    const double early =
        gpu.has_clusters() ? room_for_next(gpu.multiprocessors * tiling.residents(), busy) : 0;
    const double late = 1 - early / rounds(tiling);
    const int loads = input.fetched_loads();
    const double moves = chunks * slabs * loads * (loads > 4 ? 0.84 : 8) +
                         chunks * tiling.columns * (0.05 + 0.72 * late) +
                         (tiling.warps_deep > 1 ? elements * tiling.warps_deep / 10 : 0);
    const double arithmetic =
        chunks * slabs * (tiling.columns * 0.43 + input.instructions() * 0.24) +
        elements * (epilogue.instructions() + 1) / 148;
    const double one_warp =
        rounds(tiling) * 800 + (tiling.warps_deep > 1 ? 390 : 0) +
        warp_chunks * slabs * (tiling.columns / 8.0 + 2 * (loads + input.instructions())) * 6.2 +
        elements / tiling.warps() * (epilogue.instructions() + 4) / 45;
    const double waves = std::ceil(tiles / tiling.residents());
    // A GPU starts about a thousand blocks in a microsecond.
    const double starts = blocks(tiling) / 1000.0;
    return [=, traffic = Traffic(product, epilogue)](const GpuCosts& costs) {
      const double cycles =
          std::hypot(tiles * overlapped(moves * costs.direct_move_factor,
                                        arithmetic * costs.direct_arithmetic_factor),
                     waves * one_warp * costs.direct_latency_factor);
      return costs.direct_launch +
             overlapped(overlapped(cycles / costs.cycles_per_microsecond, starts),
                        traffic.microseconds(costs));
    };
  }

  std::string bundle_of_block(const DirectTiling& tiling) const {
    if (product.bundles == 1) return "0";
    return fmt::format("(int)(blockIdx.x % {} / {})", ceil_div(product.columns, tiling.columns),
                       product.bundle_columns / tiling.columns);
  }

  void emit(const DirectTiling& tiling, Emitter& emitter) const {
    const int weights = pack_for_registers(product, emitter);
    TemplateKernel kernel(Template::direct_gemm, emitter, {&input, &epilogue});
    kernel.set({{"kRows", product.rows()},
                {"kColumns", product.columns},
                {"kChunks", order.chunks()},
                {"kBfloat", product.type == DType::bf16},
                {"kWarpRows", tiling.warp_rows},
                {"kTileColumns", tiling.columns},
                {"kWarpsDown", tiling.warps_down},
                {"kWarpsDeep", tiling.warps_deep},
                {"kBatch", tiling.batch},
                {"kFetchEarly", tiling.fetch_early},
                {"kBackward", goes_backward(product, emitter.choices())},
                {"kPrefetchWeights", rounds(tiling) > 1 && prefetches_weights(emitter.choices())}});
    input.print(kernel.writer(), "Input", bundle_of_block(tiling));
    epilogue.print(kernel.writer(), "Epilogue", "0");
    // The template loads its weights before it waits.
    const char* first = emitter.buffers()[weights].is_constant() ? "" : "wait_for_inputs(), ";
    kernel.emit(
        fmt::format("{}tc::direct_gemm<Config>(Input{{arguments}}, {}, Epilogue{{arguments}})",
                    first, kernel.writer().pointer(weights)),
        {.grid = {static_cast<unsigned>(blocks(tiling)), 1, 1},
         .threads = static_cast<unsigned>(32 * tiling.warps()),
         .shared_bytes = static_cast<unsigned>(tiling.shared_bytes())},
        residents_with(tiling.registers, tiling.warps()));
  }
};

std::vector<DirectTiling> direct_tilings(const DirectGemm& gemm, const GpuInfo& gpu) {
  constexpr std::array<std::pair<int, int>, 12> kWarpGrids{{{1, 1},
                                                            {2, 1},
                                                            {4, 1},
                                                            {1, 2},
                                                            {2, 2},
                                                            {1, 3},
                                                            {1, 4},
                                                            {2, 4},
                                                            {1, 6},
                                                            {1, 8},
                                                            {1, 12},
                                                            {1, 16}}};
  const std::int64_t chunks = gemm.order.chunks();
  const std::int64_t columns = gemm.product.columns;
  std::vector<DirectTiling> tilings;
  for (const int warp_rows : {8, 16, 32, 64}) {
    for (int width = 32; width <= 128; width += 32) {
      if (width > 32 && ceil_div(columns, width - 32) == ceil_div(columns, width)) continue;
      if (gemm.product.bundles > 1 && gemm.product.bundle_columns % width != 0) continue;
      for (const auto& [down, deep] : kWarpGrids) {
        DirectTiling tiling{warp_rows, width, down, deep};
        const bool has_idle_warps = (deep - 1) * ceil_div(chunks, deep) >= chunks ||
                                    (tiling.rows() > 8 && tiling.rows() >= 2 * gemm.product.rows());
        if (!has_idle_warps && gemm.fit_registers(tiling, gpu)) tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> direct_gemm_candidates(const Product& product, const GpuInfo& gpu) {
  const auto gemm = std::make_shared<const DirectGemm>(DirectGemm{product});
  // Each tile of columns would work it out again.
  if (gemm->input.value()->reduce_depth > 0) return {};
  std::vector<EstimatedTactic> candidates;
  for (const DirectTiling& tiling : direct_tilings(*gemm, gpu)) {
    if (tiling.shared_bytes() > gpu.shared_bytes_per_block / 2 || gemm->blocks(tiling) > 1 << 30) {
      continue;
    }
    candidates.push_back(
        estimated({fmt::format("direct:{}x{}:w{}:k{}", tiling.rows(), tiling.columns,
                               tiling.warps_down, tiling.warps_deep),
                   [gemm, tiling](Emitter& emitter) { gemm->emit(tiling, emitter); }},
                  gemm->cost_model(tiling, gpu), gpu, "direct"));
  }
  return candidates;
}

}  // namespace dynotune::cuda
