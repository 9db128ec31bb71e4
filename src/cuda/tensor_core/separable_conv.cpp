// A depthwise convolution and the pointwise layer after it, with a tile of the first one's result
// in shared memory.
#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/product_pair.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/window_order.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// What one thread convolves at a time.
struct PixelPatch {
  int lines = 1;
  int width = 1;
  int lanes = 4;

  int pixels() const { return lines * width; }
};

struct SeparableTiling {
  int pixels = 16;
  std::int64_t columns = 32;
  int warps = 4;
  // Of a warp in the product.
  int slabs = 1;
  int bands = 1;
  int teams = 1;
};

struct SeparableConv {
  ProductPair pair;
  PixelPatch patch;
  std::int64_t channels = pair.first.columns;
  std::int64_t slices = ceil_div(channels, 32);
  std::int64_t runs = ceil_div(channels, patch.lanes);
  std::int64_t read_lines = pair.first.y.inputs_of(patch.lines);
  std::int64_t read_width = pair.first.x.inputs_of(patch.width);
  std::int64_t patches_down = ceil_div(pair.first.y.output, patch.lines);
  std::int64_t patches =
      pair.first.images * patches_down * ceil_div(pair.first.x.output, patch.width);
  /// An odd number of pieces, so that the eight rows of an ldmatrix fall into different banks.
  std::int64_t pitch = slices * 64 + 16;
  RunCode input = pixel_code(pair.first, patch.lanes);
  RunCode hidden = pair.hidden_code(channels, patch.lanes);
  RunCode epilogue = pair.second.epilogue(8, true);

  std::int64_t line_registers() const {
    return read_width * std::max(input.fetched_registers(), 1);
  }
  std::int64_t batches() const {
    constexpr std::int64_t kMostRegisters = 52;
    return ceil_div(read_lines, std::max<std::int64_t>(kMostRegisters / line_registers(), 1));
  }
  std::int64_t lines_in_flight() const { return ceil_div(read_lines, batches()); }
  std::int64_t tiles(const SeparableTiling& tiling) const {
    return ceil_div(patches, tiling.pixels / patch.pixels());
  }
  std::int64_t tiles_across(const SeparableTiling& tiling) const {
    return ceil_div(pair.second.columns, tiling.columns);
  }
  /// The patches down a strip, such that a tile is about square.
  std::int64_t strip_down(const SeparableTiling& tiling) const {
    auto down = std::max<std::int64_t>(std::llround(std::sqrt(tiling.pixels) / patch.lines), 1);
    while (pair.first.images * patches_down % down != 0) --down;
    return down;
  }

  // Shared memory starts with the pointwise weights.
  std::int64_t staged_at(const SeparableTiling& tiling) const {
    return slices * tiling.columns * 64;
  }
  std::int64_t inbox_at(const SeparableTiling& tiling) const {
    return staged_at(tiling) + tiling.pixels * pitch;
  }
  std::int64_t filters_at(const SeparableTiling& tiling) const {
    return inbox_at(tiling) +
           (tiling.teams > 1 ? 4 * tiling.teams * tiling.pixels * tiling.columns : 0);
  }
  std::int64_t hidden_at(const SeparableTiling& tiling) const {
    return filters_at(tiling) + pair.first.taps() * slices * 64;
  }
  std::int64_t columns_at(const SeparableTiling& tiling) const {
    return hidden_at(tiling) + staged_column_bytes(hidden, runs);
  }
  std::int64_t shared_bytes(const SeparableTiling& tiling) const {
    return columns_at(tiling) + staged_column_bytes(epilogue, tiling.columns / 8);
  }

  int registers(const SeparableTiling& tiling) const {
    constexpr int kWorking = 28;
    const std::int64_t convolving =
        lines_in_flight() * line_registers() + patch.lanes * (patch.pixels() + pair.first.x.taps);
    const int multiplying =
        tiling.slabs * (8 + tiling.bands * (16 + 2 * epilogue.fetched_registers()));
    return kWorking + std::max(static_cast<int>(convolving), multiplying);
  }
  int residents(const SeparableTiling& tiling, const GpuInfo& gpu) const {
    if (shared_bytes(tiling) > gpu.shared_bytes_per_block ||
        registers(tiling) > registers_per_thread(tiling.warps))
      return 0;
    const std::int64_t wanted = ceil_div(tiles(tiling) * tiles_across(tiling), gpu.multiprocessors);
    // With one more than its own blocks need, the next kernel has room to start.
    return std::min({residents_with(registers(tiling), tiling.warps),
                     gpu.blocks_in_shared_memory(static_cast<int>(shared_bytes(tiling))),
                     static_cast<int>(std::min<std::int64_t>(wanted + 1, 8))});
  }

  /// Gives each warp as few of the product's sums as will do.
  bool share_product(SeparableTiling& tiling) const {
    const int slabs = tiling.pixels / 16;
    const auto bands = static_cast<int>(tiling.columns / 32);
    constexpr std::array<std::pair<int, int>, 8> kShares{
        {{1, 1}, {2, 1}, {1, 2}, {1, 3}, {2, 2}, {4, 1}, {1, 5}, {2, 3}}};
    for (const auto& [own_slabs, own_bands] : kShares) {
      const int team_warps = slabs / own_slabs * (bands / own_bands);
      if (slabs % own_slabs != 0 || bands % own_bands != 0 || team_warps > tiling.warps) continue;
      tiling.slabs = own_slabs;
      tiling.bands = own_bands;
      tiling.teams = std::clamp(static_cast<int>(slices / 3), 1, tiling.warps / team_warps);
      return true;
    }
    return false;
  }

  double microseconds(const SeparableTiling& tiling, const GpuInfo& gpu) const {
    const GpuCosts costs = costs_of(gpu);
    const double own_tiles = ceil_div(tiles(tiling) * tiles_across(tiling), gpu.multiprocessors);
    const double waves = std::ceil(own_tiles / residents(tiling, gpu));
    const std::int64_t items = tiling.pixels / patch.pixels() * runs;
    const double taps = pair.first.taps();
    const double reads = read_lines * read_width;
    const double instructions =
        40 + reads * (patch.lanes * (1 + input.instructions()) + 3) +
        patch.pixels() * (patch.lanes * (taps + hidden.instructions() + 1) + 1) +
        taps * (patch.lanes + 1);
    const double warp_slice = 16.0 * tiling.bands + 8 * tiling.slabs;
    const double sums = 1.0 * tiling.pixels * tiling.columns;
    const double busy = 0.24 * ceil_div(items, 32) * instructions +
                        0.02 * items * reads * patch.lanes +
                        sums / (670 * tiling.slabs * tiling.bands) * slices * warp_slice +
                        sums * (epilogue.instructions() + 2) / 42;
    const double one_warp =
        1100 + ceil_div(items, 32 * tiling.warps) * (230 * batches() + 1.2 * instructions) +
        4 * ceil_div(slices, tiling.teams) * warp_slice;
    // Blocks that are resident together fill each other's waits.
    const double together = own_tiles / waves;
    const double cycles = std::hypot(own_tiles * busy * (1 + 0.1 / together), waves * one_warp) +
                          together * staged_at(tiling) / 80;
    return costs.direct_launch + overlapped(cycles / costs.cycles_per_microsecond,
                                            pair.memory_microseconds(epilogue, costs));
  }

  /// [tap][padded channel]
  int pack_filters(Emitter& emitter) const {
    const Shape shape{pair.first.y.taps, pair.first.x.taps, slices * 32};
    const ir::Index at = ir::axis_variables(shape);
    const ir::Expr weight = pair.first.filter(at[2], at[0], at[1], 0);
    return emitter.materialize(pair.first.type, shape, zero_unless(at[2] < channels, weight))
        .buffer;
  }

  void emit(const SeparableTiling& tiling, const GpuInfo& gpu, Emitter& emitter) const {
    const int filters = pack_filters(emitter);
    const int weights =
        pair.pack_slices(pair.second, slices, pair.second.columns, tiling.columns, emitter);
    TemplateKernel kernel(Template::separable_conv, emitter, {&input, &hidden, &epilogue},
                          "1, 4, 32");
    set_windows(kernel, pair.first);
    kernel.set({{"kImages", pair.first.images},
                {"kChannels", channels},
                {"kSlices", slices},
                {"kColumns", pair.second.columns},
                {"kColumnReach", round_up(pair.second.columns, tiling.columns)},
                {"kPatchLines", patch.lines},
                {"kPatchWidth", patch.width},
                {"kLanes", patch.lanes},
                {"kLinesInFlight", lines_in_flight()},
                {"kIsPlainInput", input.instructions() + input.column_registers() == 0},
                {"kStripDown", strip_down(tiling)},
                {"kPixels", tiling.pixels},
                {"kTileColumns", tiling.columns},
                {"kWarps", tiling.warps},
                {"kSlabs", tiling.slabs},
                {"kBands", tiling.bands},
                {"kTeams", tiling.teams},
                {"kPitch", pitch},
                {"kStagedAt", staged_at(tiling)},
                {"kInboxAt", inbox_at(tiling)},
                {"kFiltersAt", filters_at(tiling)},
                {"kHiddenAt", hidden_at(tiling)},
                {"kColumnsAt", columns_at(tiling)},
                {"kBfloat", pair.first.type == DType::bf16}});
    const std::int64_t resident = std::max<std::int64_t>(
        gpu.multiprocessors * residents(tiling, gpu) / tiles_across(tiling), 1);
    kernel.emit(
        PairArguments{input, filters, hidden, weights, epilogue}.call("separable_conv", kernel),
        {.grid = {static_cast<unsigned>(std::min(tiles(tiling), resident)),
                  static_cast<unsigned>(tiles_across(tiling)), 1},
         .threads = static_cast<unsigned>(32 * tiling.warps),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling)),
         .wants_l1 = true},
        residents(tiling, gpu));
  }
};

std::vector<SeparableTiling> separable_tilings(const SeparableConv& conv, const GpuInfo& gpu) {
  // Every tile of columns convolves its pixels again.
  constexpr std::int64_t kMostTilesAcross = 16;
  const std::int64_t columns = conv.pair.second.columns;
  std::vector<SeparableTiling> tilings;
  for (std::int64_t width = 32; width <= 256; width += 32) {
    if (ceil_div(columns, width) > kMostTilesAcross ||
        (width > 32 && ceil_div(columns, width - 32) == ceil_div(columns, width)))
      continue;
    for (const int pixels : {16, 32, 64, 128}) {
      if (pixels > 16 && pixels >= 2 * conv.patches * conv.patch.pixels()) continue;
      for (const int warps : {4, 8, 16}) {
        SeparableTiling tiling{pixels, width, warps};
        if (conv.share_product(tiling) && conv.residents(tiling, gpu) > 0)
          tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

}  // namespace

std::vector<EstimatedTactic> separable_conv_candidates(const ProductPair& pair,
                                                       const GpuInfo& gpu) {
  // A patch's loads and products are all written out.
  constexpr std::int64_t kMostPatchProducts = 1000;
  constexpr std::int64_t kMostPatchLoads = 100;
  constexpr std::array<PixelPatch, 6> kPatches{
      {{1, 1, 4}, {1, 4, 2}, {2, 2, 4}, {2, 4, 4}, {2, 4, 2}, {4, 4, 2}}};
  const Product& first = pair.first;
  if (first.images * (first.y.input + first.y.pad_before + first.y.pad_after) *
          (first.x.input + first.x.pad_before + first.x.pad_after) >
      1 << 28)
    return {};
  std::vector<EstimatedTactic> candidates;
  for (const PixelPatch& patch : kPatches) {
    if (patch.lines > first.y.output || patch.width > first.x.output ||
        patch.pixels() * patch.lanes * first.taps() > kMostPatchProducts)
      continue;
    const auto conv = std::make_shared<const SeparableConv>(SeparableConv{pair, patch});
    if (conv->read_lines * conv->read_width > kMostPatchLoads) continue;
    const std::string kind = fmt::format("v{}:p{}x{}", patch.lanes, patch.width, patch.lines);
    for (const SeparableTiling& tiling : separable_tilings(*conv, gpu)) {
      candidates.push_back(
          {{fmt::format("separable:{}x{}:w{}:{}", tiling.pixels, tiling.columns, tiling.warps,
                        kind),
            [conv, tiling, gpu](Emitter& emitter) { conv->emit(tiling, gpu, emitter); }},
           conv->microseconds(tiling, gpu),
           kind});
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
