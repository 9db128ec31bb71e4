// A shallow product and the depthwise convolution after it, as in an inverted residual block. The
// wide tensor between them exists only as tiles in shared memory.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <ranges>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/product_pair.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/window_order.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// How a tile lies along one axis of the result.
struct TileAxis {
  WindowAxis windows;
  /// The results of one thread.
  int patch = 1;
  std::int64_t patches = 1;

  std::int64_t size() const { return patch * patches; }
  std::int64_t tiles() const { return ceil_div(windows.output, size()); }
  std::int64_t patch_halo() const { return windows.inputs_of(patch); }
  std::int64_t halo() const { return windows.inputs_of(size()); }
  std::int64_t span() const { return std::min(halo(), windows.input); }
};

struct ExpansionTiling {
  TileAxis y;
  TileAxis x;
  int bands = 1;
  int warps = 4;

  int patch_pixels() const { return y.patch * x.patch; }
  std::int64_t slabs() const { return ceil_div(y.span() * x.span(), 16); }
  /// Each is a patch of a band, for half a warp.
  std::int64_t items() const { return y.patches * x.patches * bands; }
  /// An odd number of pixels, so that two bands fall into different banks.
  std::int64_t plane_bytes() const { return 64 * (y.halo() * x.halo() | 1); }
};

struct Expansion {
  ProductPair pair;
  std::int64_t channels = pair.first.columns;
  std::int64_t slices = WindowOrder(pair.first).chunks();
  std::int64_t taps = pair.second.taps();
  RunCode input = WindowOrder(pair.first).input_code(pair.first);
  /// For estimates; a kernel's own is padded to its bands.
  RunCode hidden = pair.hidden_code(round_up(channels, 32), 8);
  RunCode epilogue = pair.second.epilogue(2);
  double input_instructions = input.instructions();
  // In 16 bits an activation is approximated, in about half the instructions.
  double hidden_instructions = hidden.instructions() / 2.0;
  double epilogue_instructions = epilogue.instructions() / 2.0;

  std::int64_t groups(const ExpansionTiling& tiling) const {
    return ceil_div(channels, 32 * tiling.bands);
  }
  std::int64_t blocks(const ExpansionTiling& tiling) const {
    return pair.second.images * tiling.y.tiles() * tiling.x.tiles() * groups(tiling);
  }

  // Shared memory holds the product's weights, the filters, the planes and the hidden constants.
  std::int64_t planes_at(const ExpansionTiling& tiling) const {
    return tiling.bands * (slices * 2048 + taps * 128);
  }
  std::int64_t hidden_at(const ExpansionTiling& tiling) const {
    return planes_at(tiling) + tiling.bands * tiling.plane_bytes();
  }
  std::int64_t shared_bytes(const ExpansionTiling& tiling, const RunCode& activation) const {
    return hidden_at(tiling) + staged_column_bytes(activation, 4 * tiling.bands);
  }

  /// Whether the filters are in registers during the product. Few blocks cannot hide their loads.
  bool holds_filters(const ExpansionTiling& tiling, const GpuInfo& gpu) const {
    return blocks(tiling) <= 3 * gpu.multiprocessors &&
           registers(tiling, true) <= registers_per_thread(tiling.warps) - 24;
  }
  int registers(const ExpansionTiling& tiling, bool with_filters) const {
    constexpr int kWorking = 28;
    const std::int64_t multiplying = 24 + slices * (8 + 2 * input.fetched_registers()) +
                                     hidden.fetched_registers() + (with_filters ? 2 * taps : 0);
    return static_cast<int>(kWorking +
                            std::max(multiplying, 2 * (taps + tiling.patch_pixels()) + 8));
  }
  int residents(const ExpansionTiling& tiling, const GpuInfo& gpu) const {
    const int needed = registers(tiling, holds_filters(tiling, gpu));
    const std::int64_t bytes = shared_bytes(tiling, hidden);
    if (bytes > gpu.shared_bytes_per_block / 2 || needed > registers_per_thread(tiling.warps))
      return 0;
    const std::int64_t wanted = ceil_div(blocks(tiling), gpu.multiprocessors);
    // With one more than its own blocks need, the next kernel has room to start.
    return std::min({residents_with(needed, tiling.warps),
                     gpu.blocks_in_shared_memory(static_cast<int>(bytes)),
                     static_cast<int>(std::min<std::int64_t>(wanted + 1, 16))});
  }

  double microseconds(const ExpansionTiling& tiling, const GpuInfo& gpu) const {
    const GpuCosts costs = costs_of(gpu);
    const double own_blocks = ceil_div(blocks(tiling), gpu.multiprocessors);
    const double together = std::min<double>(own_blocks, residents(tiling, gpu));
    // A warp's instructions.
    const double slab = 40 + slices * (4 * input.fetched_loads() + 16 * input_instructions) +
                        tiling.bands * (20 * slices + 16 * hidden_instructions + 18);
    const double reads = tiling.y.patch_halo() * tiling.x.patch_halo();
    const double patch =
        15 + 3 * reads + tiling.patch_pixels() * (2 * (taps + epilogue_instructions) + 3);
    const double issued = tiling.slabs() * slab + ceil_div(tiling.items(), 2) * patch +
                          tiling.warps * (90 + taps) + hidden_at(tiling) / 256.0;
    const double fetched = planes_at(tiling) + 32.0 * tiling.slabs() * pair.first.channels;
    const double one_warp = 1200 + ceil_div(tiling.slabs(), tiling.warps) * (150 + 2 * slab) +
                            ceil_div(tiling.items(), 2 * tiling.warps) * 1.5 * patch;
    const double cycles = std::hypot(own_blocks * overlapped(0.28 * issued, fetched / 35),
                                     own_blocks / together * one_warp);
    return costs.direct_launch + cycles / costs.cycles_per_microsecond;
  }

  /// [group][tap][channel] as float32, which the products take.
  int pack_filters(const ExpansionTiling& tiling, Emitter& emitter) const {
    const Shape shape{groups(tiling), pair.second.y.taps, pair.second.x.taps, 32 * tiling.bands};
    const ir::Index at = ir::axis_variables(shape);
    const ir::Expr channel = at[0] * shape[3] + at[3];
    const ir::Expr weight = ir::cast(pair.second.filter(channel, at[1], at[2], 0), pair.first.type);
    return emitter.materialize(DType::f32, shape, zero_unless(channel < channels, weight)).buffer;
  }

  void emit(const ExpansionTiling& tiling, const GpuInfo& gpu, Emitter& emitter) const {
    const int weights = pair.pack_slices(pair.first, slices, channels, 32 * tiling.bands, emitter);
    const int filters = pack_filters(tiling, emitter);
    const RunCode activation = pair.hidden_code(groups(tiling) * 32 * tiling.bands, 8);
    TemplateKernel kernel(Template::expansion, emitter, {&input, &activation, &epilogue});
    set_windows(kernel, pair.second);
    kernel.set({{"kChannels", channels},
                {"kSlices", slices},
                {"kBands", tiling.bands},
                {"kWarps", tiling.warps},
                {"kHoldsFilters", holds_filters(tiling, gpu)},
                {"kPatchLines", tiling.y.patch},
                {"kPatchWidth", tiling.x.patch},
                {"kPatchesDown", tiling.y.patches},
                {"kPatchesAcross", tiling.x.patches},
                {"kHaloLines", tiling.y.halo()},
                {"kHaloWidth", tiling.x.halo()},
                {"kPlaneBytes", tiling.plane_bytes()},
                {"kPlanesAt", planes_at(tiling)},
                {"kHiddenAt", hidden_at(tiling)},
                {"kBfloat", pair.first.type == DType::bf16}});
    kernel.emit(
        PairArguments{input, weights, activation, filters, epilogue}.call("expansion", kernel),
        {.grid = {static_cast<unsigned>(blocks(tiling)), 1, 1},
         .threads = static_cast<unsigned>(32 * tiling.warps),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling, activation))},
        residents(tiling, gpu));
  }
};

/// Tiles of up to 32 results, each the smallest that makes so many tiles.
std::vector<TileAxis> tile_axes(const WindowAxis& windows, int patch) {
  std::vector<TileAxis> axes;
  for (TileAxis axis{windows, patch}; axis.size() <= 32 && patch <= windows.output;
       ++axis.patches) {
    if (axes.empty() || axis.tiles() < axes.back().tiles()) axes.push_back(axis);
  }
  return axes;
}

/// For threads with patches of so many lines and pixels.
std::vector<ExpansionTiling> expansion_tilings(const Expansion& kernel, int lines, int width,
                                               const GpuInfo& gpu) {
  std::vector<ExpansionTiling> tilings;
  for (const TileAxis& y : tile_axes(kernel.pair.second.y, lines)) {
    for (const TileAxis& x : tile_axes(kernel.pair.second.x, width)) {
      for (int bands = 1; bands <= 4 && 16 * bands < kernel.channels + 16; bands *= 2) {
        for (const int warps : {2, 4, 8}) {
          const ExpansionTiling tiling{y, x, bands, warps};
          if (kernel.blocks(tiling) <= 1 << 30 && kernel.residents(tiling, gpu) > 0)
            tilings.push_back(tiling);
        }
      }
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> expansion_candidates(const ProductPair& pair, const GpuInfo& gpu) {
  // A thread holds two slabs of the input, and all the taps of its channels.
  constexpr std::int64_t kMostSlices = 8;
  constexpr std::int64_t kMostTaps = 49;
  constexpr std::int64_t kMostPatchLoads = 160;
  constexpr size_t kTilingsOfPatch = 8;
  constexpr std::array<std::pair<int, int>, 7> kPatches{
      {{1, 1}, {1, 2}, {1, 4}, {1, 7}, {2, 4}, {2, 7}, {4, 4}}};
  if (WindowOrder(pair.first).chunks() > kMostSlices || pair.second.taps() > kMostTaps ||
      pair.has_row_reductions())
    return {};
  const auto kernel = std::make_shared<const Expansion>(Expansion{pair});
  std::vector<EstimatedTactic> candidates;
  for (const auto& [lines, width] : kPatches) {
    if (pair.second.y.inputs_of(lines) * pair.second.x.inputs_of(width) > kMostPatchLoads) continue;
    std::multimap<double, ExpansionTiling> by_time;
    for (const ExpansionTiling& tiling : expansion_tilings(*kernel, lines, width, gpu))
      by_time.emplace(kernel->microseconds(tiling, gpu), tiling);
    for (const auto& [microseconds, tiling] : by_time | std::views::take(kTilingsOfPatch)) {
      const std::string kind = fmt::format("p{}x{}", width, lines);
      candidates.push_back(
          {{fmt::format("expansion:{}x{}:b{}:w{}:{}", tiling.y.size(), tiling.x.size(),
                        tiling.bands, tiling.warps, kind),
            [kernel, own = tiling, gpu](Emitter& emitter) { kernel->emit(own, gpu, emitter); }},
           microseconds,
           kind});
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
