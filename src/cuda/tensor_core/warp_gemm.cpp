// Lists and emits the tilings of the staged GEMM for GPUs without wgmma.
#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "base/error.h"
#include "cuda/tensor_core/warp_layout.h"
#include "cuda/tensor_core/wgmma.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

constexpr auto kWarpTiles = std::to_array<WarpTiling>({
    {128, 256, 2, 4}, {256, 128, 4, 2}, {192, 128, 4, 2}, {128, 192, 4, 2}, {128, 128, 2, 2},
    {128, 128, 2, 4}, {256, 64, 4, 1},  {96, 128, 2, 2},  {128, 96, 4, 1},  {128, 64, 2, 2},
    {64, 128, 2, 2},  {96, 64, 2, 2},   {64, 96, 4, 1},   {64, 96, 2, 1},   {64, 64, 2, 2},
    {64, 64, 2, 1},   {128, 32, 4, 1},  {48, 64, 1, 2},   {32, 96, 2, 1},   {64, 32, 4, 1},
    {64, 32, 2, 1},   {32, 64, 2, 2},   {32, 64, 1, 2},   {48, 32, 1, 1},   {32, 32, 2, 1},
    {32, 32, 1, 1},   {16, 64, 1, 2},   {16, 32, 1, 1},
});

struct WarpGemm {
  PitchedProduct product;
  RunCode epilogue;
  GpuInfo gpu;

  /// Of each block of a split, in whole pieces.
  std::int64_t partial_sum_count() const {
    return round_up(product.rows() * round_up(product.columns, 8), 128);
  }

  /// Integer sums are stored as the bits of floats.
  RunCode storing_partial_sums(int split, int buffer, const Emitter& emitter) const {
    const RunSpace space{product.rows(), round_up(product.columns, 8), 8, split};
    const Shape shape{split, space.rows, space.columns};
    const ir::Index at = ir::axis_variables(shape);
    return RunCode::storing(space,
                            {.domain = shape,
                             .buffer = buffer,
                             .address = ir::dot(at, {partial_sum_count(), space.columns, 1}),
                             .value = ir::load(ir::kAccumulator, DType::f32, {}),
                             .condition = at[1] < epilogue.rows_in_use()},
                            {space.head(), space.row(), space.column()}, emitter.buffers());
  }

  void set_input(TemplateKernel& kernel) const {
    const auto& [x, y] = std::tie(product.x, product.y);
    const std::int64_t reach = product.images * product.image_pitch +
                               (y.input + y.pad_before + y.pad_after) * product.line_pitch +
                               (x.input + x.pad_before + x.pad_after) * product.pixel_pitch;
    kernel.add_to_config(fmt::format(
        "using Offset = {};", reach * product.element_bytes() < 1 << 30 ? "int" : "long long"));
    kernel.set(
        {{"kRows", product.rows()},
         {"kDepth", product.channels},
         {"kInputWidth", x.input},
         {"kInputHeight", y.input},
         {"kPadded", x.pad_before > 0 || x.pad_after > 0 || y.pad_before > 0 || y.pad_after > 0},
         {"kImagePitch", product.image_pitch},
         {"kLinePitch", product.line_pitch},
         {"kPixelPitch", product.pixel_pitch},
         {"kElementBytes", product.element_bytes()}});
  }

  void set_schedule(TemplateKernel& kernel, const WarpLayout& layout, Choices& choices) const {
    constexpr int kPanelTiles = 8;
    const bool is_one_wave =
        layout.tiles * layout.split <= std::int64_t{gpu.multiprocessors} * layout.residents;
    const std::int64_t weight_bytes = product.packed_columns() * layout.steps * layout.row_bytes;
    const bool l2_keeps_weights = weight_bytes <= gpu.l2_bytes / 4;
    kernel.set({{"kSteps", layout.steps},
                {"kTileRows", layout.rows},
                {"kTileColumns", layout.columns},
                {"kWarpsDown", layout.warps_down},
                {"kWarpsAcross", layout.warps_across},
                {"kTeams", layout.teams},
                {"kSplit", layout.split},
                {"kStages", layout.stages},
                {"kBatch", layout.batch},
                {"kFetchEarly", layout.fetches_early},
                {"kSpreadCopies", layout.slabs() * layout.bands() > 2},
                {"kStartsEarly", gpu.has_clusters()},
                {"kPanel", is_one_wave || l2_keeps_weights ? 1 : kPanelTiles},
                {"kBackward", !is_one_wave && goes_backward(product, choices)},
                {"kPrefetchWeights", is_one_wave && l2_keeps_weights &&
                                         layout.team_steps() > layout.stages &&
                                         prefetches_weights(choices)}});
  }

  void emit_adding(int split, int partial_sums, Emitter& emitter) const {
    constexpr int kThreads = 128;
    const RunCode finish = product.epilogue(4);
    TemplateKernel kernel(Template::warp_gemm, emitter, {&finish});
    kernel.set({{"kColumns", product.columns},
                {"kThreads", kThreads},
                {"kSplit", split},
                {"kSplitPieces", partial_sum_count() / 128},
                {"kIntegers", is_integer(product.type)}});
    finish.print(kernel.writer(), "Epilogue", "0");
    const std::int64_t blocks = ceil_div(product.rows() * ceil_div(product.columns, 4), kThreads);
    kernel.emit(fmt::format("tc::add_splits<Config>({}, Epilogue{{arguments}})",
                            kernel.writer().pointer(partial_sums)),
                {.grid = {static_cast<unsigned>(blocks), 1, 1}, .threads = kThreads}, 1);
  }

  void emit(const WarpLayout& layout, Emitter& emitter) const {
    const View input = product.place_input(emitter);
    const int weights = product.pack_weights(emitter);
    const bool is_split = layout.split > 1;
    const int partial_sums =
        is_split ? emitter.scratch(DType::f32, layout.split * partial_sum_count()) : -1;
    const RunCode finish =
        is_split ? storing_partial_sums(layout.split, partial_sums, emitter) : epilogue;
    TemplateKernel kernel(Template::warp_gemm, emitter, {&finish});
    set_geometry(kernel, product);
    set_input(kernel);
    set_schedule(kernel, layout, emitter.choices());
    kernel.set({{"kIntegers", is_integer(product.type)}, {"kHalfSums", layout.half_sums}});
    kernel.add_to_config(fmt::format("using Sum = {};", sum_type(product.type, layout.half_sums)));
    kernel.add_to_config(mma_function("multiply", product.type, layout.half_sums));
    finish.print(kernel.writer(), "Epilogue", "(int)blockIdx.y");
    const std::string start = kernel.writer().pointer(input.buffer);
    kernel.emit(
        fmt::format("tc::warp_gemm<Config>({} + {}, {}, Epilogue{{arguments}})", start,
                    input.offset, kernel.writer().pointer(weights)),
        {.grid = {static_cast<unsigned>(layout.tiles), static_cast<unsigned>(layout.split), 1},
         .threads = static_cast<unsigned>(32 * layout.warps()),
         .shared_bytes = static_cast<unsigned>(layout.shared_bytes)},
        layout.residents);
    if (is_split) emit_adding(layout.split, partial_sums, emitter);
  }
};

/// The depth is shared out only where the tiles alone leave multiprocessors or warps idle.
std::vector<WarpTiling> warp_tilings(const Product& product, const GpuInfo& gpu, bool half_sums) {
  constexpr int kMostWarps = 8;
  std::vector<WarpTiling> tilings;
  for (WarpTiling tiling : kWarpTiles) {
    const bool is_mostly_padding = (tiling.rows > 32 && tiling.rows >= 2 * product.rows()) ||
                                   (tiling.columns > 32 && tiling.columns >= 2 * product.columns);
    if (is_mostly_padding) continue;
    tiling.half_sums = half_sums;
    const std::int64_t tiles =
        ceil_div(product.rows(), tiling.rows) * ceil_div(product.columns, tiling.columns);
    const double load = 1.0 * product.busy(tiles) / gpu.multiprocessors;
    for (const int split : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const bool has_huge_sums = split * product.rows() * product.columns > 1 << 26;
      if (split > 1 && (load * split > (split > 3 ? 1 : 2) || has_huge_sums)) break;
      tiling.split = split;
      for (tiling.teams = 1; tiling.warps() <= kMostWarps; tiling.teams *= 2) {
        if (tiling.teams > 1 && load * split > 4) break;
        if (tiling.warps() < 4 && (tiling.warps() == 1 || split > 1)) continue;
        for (tiling.sharing = 1; tiling.sharing <= std::min(std::ceil(load * split), 4.0);
             ++tiling.sharing)
          tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> warp_gemm_candidates(const Product& product,
                                                  const TacticRequest& request) {
  const GpuInfo& gpu = request.gpu;
  if (product.type == DType::f8e4m3 && !gpu.has_fp8()) return {};
  WarpGemm work{pitched(product).with_lines_merged(), product.epilogue(), gpu};
  const std::vector<WarpTiling> tilings =
      warp_tilings(product, gpu, sums_in_half(product, request));
  std::vector<EstimatedTactic> candidates;
  std::set<std::string> names;
  for (const int row_bytes : {128, 64}) {
    if (row_bytes == 64 && work.product.row_bytes() <= 64) break;
    work.product.most_row_bytes = row_bytes;
    const auto gemm = std::make_shared<const WarpGemm>(work);
    for (const WarpTiling& tiling : tilings) {
      const auto layout = lay_out(tiling, gemm->product, gemm->epilogue, gpu);
      if (!layout || !names.insert(layout->name()).second) continue;
      candidates.push_back(estimated(
          {layout->name(), [gemm, layout](Emitter& emitter) { gemm->emit(*layout, emitter); }},
          cost_model(*layout, gemm->product, gemm->epilogue, gpu), gpu,
          fmt::format("mma {} {} {}", tiling.rows, tiling.columns, tiling.split > 1)));
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
