// Convolutions with few filters to a group, from a tile of the image in shared memory.
#include <algorithm>
#include <memory>
#include <numeric>
#include <set>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/window_order.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

struct WindowTiling {
  std::int64_t lines = 1;
  std::int64_t width = 1;
  std::int64_t groups = 1;
  int slabs = 1;
  int warps = 4;

  std::int64_t items() const { return groups * ceil_div(lines * width, 16 * slabs); }
};

/// Here a group is one of the product's bundles.
struct WindowConv {
  Product product;
  std::int64_t pieces = product.channels / 8;
  std::int64_t filter_tiles = product.bundle_columns / 8;
  std::int64_t steps = ceil_div(product.taps() * pieces, 2);
  int lanes = 2 * static_cast<int>(std::gcd(filter_tiles, 4));
  RunCode input = pixel_code(product, 8);
  RunCode epilogue = product.epilogue(lanes);

  std::int64_t staged_pixels(const WindowTiling& tiling) const {
    return product.y.inputs_of(tiling.lines) * product.x.inputs_of(tiling.width);
  }
  /// Odd, so that the eight rows of an ldmatrix fall into different banks.
  std::int64_t pitch(const WindowTiling& tiling) const { return tiling.groups * pieces | 1; }
  std::int64_t shared_bytes(const WindowTiling& tiling) const {
    return staged_pixels(tiling) * pitch(tiling) * 16;
  }
  std::int64_t blocks(const WindowTiling& tiling) const {
    return product.images * ceil_div(product.y.output, tiling.lines) *
           ceil_div(product.x.output, tiling.width) * (product.bundles / tiling.groups);
  }
  int registers(const WindowTiling& tiling) const {
    return static_cast<int>(56 + 4 * tiling.slabs + filter_tiles * (5 * tiling.slabs + 6));
  }
  int residents(const WindowTiling& tiling, const GpuInfo& gpu) const {
    return static_cast<int>(
        std::min<std::int64_t>(residents_with(registers(tiling), tiling.warps),
                               gpu.shared_bytes_per_block / (shared_bytes(tiling) + 1024)));
  }

  CostModel cost_model(const WindowTiling& tiling, const GpuInfo& gpu) const {
    const double tiles = ceil_div(product.busy(blocks(tiling)), gpu.multiprocessors);
    const double sectors = ceil_div(tiling.groups * pieces, 2) + 0.5 * (tiling.groups * pieces % 2);
    const double stores = 16.0 * tiling.slabs * filter_tiles * (lanes == 2 ? 1 : 0.5);
    const double item = steps * (tiling.slabs * 4.0 * product.x.stride + 2.0 * filter_tiles) +
                        stores * (1 + epilogue.instructions() / 8.0);
    const double block = tiling.items() * item + staged_pixels(tiling) * sectors +
                         tiling.groups * steps * filter_tiles * 4.0;
    const double one_warp =
        900.0 * ceil_div(staged_pixels(tiling) * tiling.groups * pieces, 32 * 8 * tiling.warps) +
        ceil_div(tiling.items(), tiling.warps) *
            (600 + steps * (20 + tiling.slabs * filter_tiles * 8.0));
    const double waves = std::ceil(tiles / residents(tiling, gpu));
    return [=, traffic = Traffic(product, epilogue)](const GpuCosts& costs) {
      const double cycles = std::hypot(tiles * block * costs.window_work_factor,
                                       waves * one_warp * costs.window_latency_factor);
      return costs.direct_launch +
             overlapped(cycles / costs.cycles_per_microsecond, traffic.microseconds(costs));
    };
  }

  /// [group][step][runs][tiles of a run][4 x 2 filters][4 lanes][2 pieces][2 elements]
  int pack_weights(Emitter& emitter) const {
    const Shape shape{product.bundles, steps, filter_tiles * 2 / lanes, lanes / 2, 4, 2, 4, 2, 2};
    const ir::Index at = ir::axis_variables(shape);
    const ir::Expr column =
        at[0] * product.bundle_columns + (at[2] * 4 + at[4]) * lanes + at[3] * 2 + at[5];
    const ir::Expr piece = at[1] * 2 + at[7];
    const Shape depth{product.y.taps, product.x.taps, pieces};
    const ir::Index tap = ir::unflatten(ir::min(piece, element_count(depth) - 1), depth);
    const ir::Expr weight = product.filter(column, tap[0], tap[1], tap[2] * 8 + at[6] * 2 + at[8]);
    return emitter
        .materialize(product.type, shape,
                     zero_unless(piece < element_count(depth) && column < product.columns, weight))
        .buffer;
  }

  void emit(const WindowTiling& tiling, const GpuInfo& gpu, Emitter& emitter) const {
    const int weights = pack_weights(emitter);
    const WindowAxis& y = product.y;
    const WindowAxis& x = product.x;
    TemplateKernel kernel(Template::window_conv, emitter, {&input, &epilogue});
    set_windows(kernel, product);
    kernel.set({{"kTileLines", tiling.lines},
                {"kTileWidth", tiling.width},
                {"kStagedLines", y.inputs_of(tiling.lines)},
                {"kStagedWidth", x.inputs_of(tiling.width)},
                {"kPitch", pitch(tiling)},
                {"kMostInFlight", std::max(48 / std::max(input.fetched_registers(), 4), 1)},
                {"kGroups", tiling.groups},
                {"kGroupSets", product.bundles / tiling.groups},
                {"kGroupPieces", pieces},
                {"kFilterTiles", filter_tiles},
                {"kLanes", lanes},
                {"kRuns", ceil_div(product.columns, lanes)},
                {"kSlabs", tiling.slabs},
                {"kWarps", tiling.warps},
                {"kBfloat", product.type == DType::bf16}});
    input.print(kernel.writer(), "Input", "0");
    epilogue.print(kernel.writer(), "Epilogue", "0");
    kernel.emit(
        fmt::format("tc::window_conv<Config>(Input{{arguments}}, {}, Epilogue{{arguments}})",
                    kernel.writer().pointer(weights)),
        {.grid = {static_cast<unsigned>(blocks(tiling)), 1, 1},
         .threads = static_cast<unsigned>(32 * tiling.warps),
         .shared_bytes = static_cast<unsigned>(shared_bytes(tiling))},
        residents(tiling, gpu));
  }
};

/// Even cuts of the image into tiles of about 16 to 256 pixels, as lines and width.
std::set<std::pair<std::int64_t, std::int64_t>> image_tiles(const Product& product) {
  const auto evenly = [](std::int64_t size, std::int64_t most) {
    return ceil_div(size, ceil_div(size, std::max<std::int64_t>(most, 1)));
  };
  std::set<std::pair<std::int64_t, std::int64_t>> tiles;
  for (const std::int64_t pixels : {16, 32, 64, 128, 256}) {
    const std::int64_t width =
        evenly(product.x.output, std::clamp<std::int64_t>(pixels / product.y.output,
                                                          std::min<std::int64_t>(pixels, 32), 256));
    tiles.emplace(evenly(product.y.output, pixels / width), width);
  }
  return tiles;
}

bool suits_window_kernel(const Product& product) {
  // The steps are written out, with an instruction for every eight filters.
  const std::int64_t deepest = product.bundle_columns == 8 ? 8192 : 1024;
  return product.channels % 8 == 0 && product.bundle_columns % 8 == 0 &&
         (product.bundles == 1 || product.bundles * product.bundle_columns == product.columns) &&
         product.channels * product.taps() <= deepest &&
         product.images * product.y.input * product.x.input < 1 << 30;
}

}  // namespace

std::vector<EstimatedTactic> window_conv_candidates(const Region& region, const GpuInfo& gpu) {
  const auto* conv = region.as<ir::Conv>();
  auto product = conv != nullptr ? as_product(region, 8) : std::nullopt;
  if (product) product = product->in_halves();
  if (!product || (conv->groups == 1 && product->taps() == 1)) return {};
  if (product->bundles == 1) product->bundle_columns = round_up(product->columns, 8);
  // Where wgmma or mma fills its tiles, it is faster.
  const std::int64_t most_filters = conv->groups == 1 ? 32 : 64;
  if (product->bundle_columns > most_filters || !suits_window_kernel(*product)) return {};
  const auto kernel = std::make_shared<const WindowConv>(WindowConv{*product});
  if (kernel->input.value()->reduce_depth > 0) return {};
  std::vector<EstimatedTactic> candidates;
  const auto offer = [&](const WindowTiling& tiling) {
    const bool is_idle = tiling.items() <= tiling.warps / 2 && tiling.warps > 2;
    if (is_idle || 16 * (tiling.slabs - 1) >= tiling.lines * tiling.width ||
        tiling.groups * kernel->pieces > 8 * tiling.warps || kernel->blocks(tiling) > 1 << 30 ||
        tiling.slabs * kernel->filter_tiles > 16 || kernel->residents(tiling, gpu) < 1)
      return;
    candidates.push_back(
        estimated({fmt::format("window:{}x{}:g{}:s{}:w{}", tiling.lines, tiling.width,
                               tiling.groups, tiling.slabs, tiling.warps),
                   [kernel, tiling, gpu](Emitter& emitter) { kernel->emit(tiling, gpu, emitter); }},
                  kernel->cost_model(tiling, gpu), gpu,
                  fmt::format("window {} {}", tiling.lines, tiling.groups)));
  };
  for (const auto& [lines, width] : image_tiles(*product)) {
    for (std::int64_t groups = 1; groups <= 16; ++groups) {
      if (product->bundles % groups != 0) continue;
      for (const int slabs : {1, 2, 4}) {
        for (const int warps : {2, 4, 8}) offer({lines, width, groups, slabs, warps});
      }
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
