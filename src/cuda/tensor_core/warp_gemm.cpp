// The staged GEMM for GPUs without Hopper's instructions.
#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/pitched_product.h"
#include "cuda/tensor_core/wgmma.h"

namespace dynotune::cuda {
namespace {

struct WarpTiling {
  int rows = 0;
  int columns = 0;
  int warps_down = 0;
  int warps_across = 0;
  int stages = 0;

  int warps() const { return warps_down * warps_across; }
};

constexpr std::array<WarpTiling, 9> kWarpTilings{{{128, 256, 2, 4, 3},
                                                  {256, 128, 4, 2, 3},
                                                  {128, 128, 2, 2, 3},
                                                  {128, 64, 2, 2, 4},
                                                  {64, 128, 2, 2, 4},
                                                  {64, 64, 2, 2, 5},
                                                  {128, 32, 4, 1, 4},
                                                  {64, 32, 4, 1, 6},
                                                  {32, 64, 2, 2, 6}}};

struct WarpGemm {
  PitchedProduct product;
  RunCode epilogue;

  int steps() const { return product.slices() * static_cast<int>(product.taps()); }
  int stage_bytes(const WarpTiling& tiling) const {
    return (tiling.rows + tiling.columns) * product.row_bytes();
  }
  std::int64_t blocks(const WarpTiling& tiling) const {
    return ceil_div(product.rows(), tiling.rows) * ceil_div(product.columns, tiling.columns);
  }

  double estimate(const WarpTiling& tiling, const GpuInfo& gpu) const {
    const double waves = ceil_div(product.busy(blocks(tiling)), gpu.multiprocessors);
    const double elements = tiling.rows * tiling.columns;
    const double products = elements * product.row_bytes() / 2048;
    const double copies = stage_bytes(tiling) / 32.0;
    const double tile =
        steps() * (std::max(products, copies) + 0.3 * std::min(products, copies) + 60) +
        elements * (epilogue.instructions() + 8) / 100;
    return 2.2 + copy_microseconds(product.copied_bytes) +
           std::hypot(waves * tile / kCyclesPerMicrosecond, memory_microseconds(product, epilogue));
  }

  void emit(const WarpTiling& tiling, Emitter& emitter) const {
    const View input = product.place_input(emitter);
    const int weights = product.pack_weights(emitter);
    TemplateKernel kernel(Template::warp_gemm, emitter, {&epilogue});
    set_geometry(kernel, product);
    kernel.set({{"kRows", product.rows()},
                {"kDepth", product.channels},
                {"kInputWidth", product.x.input},
                {"kInputHeight", product.y.input},
                {"kImagePitch", product.image_pitch},
                {"kLinePitch", product.line_pitch},
                {"kPixelPitch", product.pixel_pitch},
                {"kElementBytes", product.element_bytes()},
                {"kSteps", steps()},
                {"kTileRows", tiling.rows},
                {"kTileColumns", tiling.columns},
                {"kWarpsDown", tiling.warps_down},
                {"kWarpsAcross", tiling.warps_across},
                {"kStages", tiling.stages}});
    kernel.add_to_config(fmt::format("using Sum = {};", sum_type(product.type)));
    kernel.add_to_config(mma_function("multiply", product.type));
    epilogue.print(kernel.writer(), "Epilogue", "0");
    const std::string start = kernel.writer().pointer(input.buffer);
    kernel.emit(fmt::format("tc::warp_gemm<Config>({} + {}, {}, Epilogue{{arguments}})", start,
                            input.offset, kernel.writer().pointer(weights)),
                {.grid = {static_cast<unsigned>(blocks(tiling)), 1, 1},
                 .threads = static_cast<unsigned>(32 * tiling.warps()),
                 .shared_bytes =
                     static_cast<unsigned>(std::min(tiling.stages, steps()) * stage_bytes(tiling))},
                1);
  }
};

}  // namespace

std::vector<EstimatedTactic> warp_gemm_candidates(const Product& product, const GpuInfo& gpu) {
  if (product.type == DType::f8e4m3 && !gpu.has_fp8()) return {};
  const auto gemm = std::make_shared<const WarpGemm>(
      WarpGemm{pitched(product).with_lines_merged(), product.epilogue()});
  std::vector<EstimatedTactic> candidates;
  for (WarpTiling tiling : kWarpTilings) {
    tiling.stages = std::min(
        {tiling.stages, gemm->steps() + 1, gpu.shared_bytes_per_block / gemm->stage_bytes(tiling)});
    if (tiling.stages < 2 || gemm->blocks(tiling) > 1 << 30) continue;
    candidates.push_back({{fmt::format("mma:{}x{}", tiling.rows, tiling.columns),
                           [gemm, tiling](Emitter& emitter) { gemm->emit(tiling, emitter); }},
                          gemm->estimate(tiling, gpu),
                          "mma"});
  }
  return candidates;
}

}  // namespace dynotune::cuda
