// Two small products of a few rows as one kernel, with any mean over pixels before them.
#include <algorithm>
#include <memory>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/product_pair.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/window_order.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// A warp holds a chunk of the weights for all hidden columns.
constexpr std::int64_t kWidestBottleneck = 256;
/// Every row reads all the weights again.
constexpr std::int64_t kMostPooledRows = 512;

/// An input whose element is `scale` times the sum of `terms` over its rows. Its heads are the
/// product's rows.
struct PooledInput {
  std::int64_t pixels = 1;
  double scale = 1;
  RunCode terms;

  static std::optional<PooledInput> of(const Product& product) {
    RunSpace space{.columns = round_up(product.channels, 32), .heads = product.rows()};
    const ir::Index at =
        ir::unflatten(space.head(), {product.images, product.y.input, product.x.input});
    ir::Expr term = ir::cast(product.input(at[0], at[1], at[2], space.column()), DType::f32);
    double scale = 1;
    if (term->reduce_depth > 1) return std::nullopt;
    while (term->reduce_depth > 0 && term->op != ir::Op::reduce) {
      if (term->op != ir::Op::mul && term->op != ir::Op::div) return std::nullopt;
      const std::optional<double> factor = ir::constant_value(term.operand(1));
      if (!factor) return std::nullopt;
      scale *= term->op == ir::Op::mul ? *factor : 1 / *factor;
      term = ir::Expr(term.operand(0));
    }
    if (term->op == ir::Op::reduce) {
      if (ir::combiner_of(term) != ir::Op::add) return std::nullopt;
      space.rows = ir::extent_of(term);
      term = ir::term_of(term, space.row());
    }
    if (!std::isnormal(static_cast<float>(scale)) || space.rows > kLargestProductExtent)
      return std::nullopt;
    const ir::Expr is_inside = is_before(space.column(), product.channels, space.lanes);
    return PooledInput{
        space.rows, scale,
        RunCode::mapping(space, zero_unless(is_inside, term), product.region->buffers)};
  }
};

struct BottleneckTiling {
  /// Of a cluster.
  int blocks = 1;
  int warps = 4;
  /// The pixels that a thread loads at a time.
  int batch = 1;
  /// Whether the second weights are loaded as early as the first.
  bool holds_both = false;
  int registers = 0;

  int team() const { return blocks * warps; }
};

struct Bottleneck {
  ProductPair pair;
  PooledInput input;
  std::int64_t chunks = ceil_div(pair.first.channels, 32);
  std::int64_t hidden_bands = ceil_div(pair.first.columns, 32);
  std::int64_t bands = ceil_div(pair.second.columns, 32);
  RunCode hidden = pair.hidden_code(hidden_bands * 32, 4);
  RunCode epilogue = pair.second.epilogue(4);

  std::int64_t slices(const BottleneckTiling& tiling) const {
    return std::clamp<std::int64_t>(tiling.team() / chunks, 1, ceil_div(input.pixels, 8));
  }
  std::int64_t steps(const BottleneckTiling& tiling) const {
    return ceil_div(input.pixels, 8 * slices(tiling));
  }
  std::int64_t rounds(const BottleneckTiling& tiling) const {
    return ceil_div(steps(tiling), tiling.batch);
  }

  bool fit_registers(BottleneckTiling& tiling) const {
    constexpr int kWorking = 40;
    constexpr int kMostLoads = 16;
    const int held = kWorking + hidden.column_registers() + input.terms.column_registers();
    const std::int64_t available = registers_per_thread(tiling.warps) - held;
    const std::int64_t first = ceil_div(chunks, tiling.team()) * (16 * hidden_bands + 4);
    const std::int64_t second =
        ceil_div(bands, tiling.team()) *
        (16 * hidden_bands + epilogue.column_registers() + epilogue.fetched_registers());
    const int per_pixel = std::max(input.terms.fetched_registers(), 1);
    const std::int64_t most = std::min<std::int64_t>(
        (available - first) / per_pixel, kMostLoads / std::max(input.terms.fetched_loads(), 1));
    if (most < 1 || second > available) return false;
    tiling.batch = static_cast<int>(ceil_div(steps(tiling), ceil_div(steps(tiling), most)));
    const std::int64_t pooling = first + tiling.batch * per_pixel;
    tiling.holds_both = pooling + second <= available;
    tiling.registers =
        static_cast<int>(held + (tiling.holds_both ? pooling + second : std::max(pooling, second)));
    return true;
  }

  double microseconds(const BottleneckTiling& tiling, const GpuInfo& gpu) const {
    const GpuCosts costs = costs_of(gpu);
    const double own_blocks = ceil_div(pair.first.rows() * tiling.blocks, gpu.multiprocessors);
    const double waves = std::ceil(own_blocks / residents_with(tiling.registers, tiling.warps));
    const double row_bytes = 2.0 * input.pixels * pair.first.channels;
    const double weight_bytes = 2048.0 * hidden_bands * (chunks + bands);
    const double trips = ceil_div(chunks, tiling.team()) * rounds(tiling) +
                         (tiling.holds_both ? 0 : 1) + (tiling.blocks > 1 ? 0.6 : 0) + waves - 1;
    const double cycles = waves * (600 * trips + 60 * hidden_bands) +
                          60 * own_blocks * tiling.warps +
                          own_blocks / tiling.blocks * (row_bytes / 40 + weight_bytes / 120);
    return costs.direct_launch +
           overlapped(cycles / costs.cycles_per_microsecond,
                      pair.first.rows() * row_bytes / costs.cached_bytes_per_microsecond);
  }

  void emit(const BottleneckTiling& tiling, Emitter& emitter) const {
    const int first = pack_for_registers(pair.first, emitter);
    const int second = pack_for_registers(pair.second, emitter);
    TemplateKernel kernel(Template::bottleneck, emitter, {&input.terms, &hidden, &epilogue});
    kernel.set({{"kPixels", input.pixels},
                {"kChunks", chunks},
                {"kHiddenBands", hidden_bands},
                {"kColumns", pair.second.columns},
                {"kBlocks", tiling.blocks},
                {"kWarps", tiling.warps},
                {"kSlices", slices(tiling)},
                {"kRounds", rounds(tiling)},
                {"kBatch", tiling.batch},
                {"kHoldsBoth", tiling.holds_both},
                {"kBfloat", pair.first.type == DType::bf16}});
    kernel.add_to_config(fmt::format("static constexpr float kScale = {:a}f;", input.scale));
    const auto blocks = static_cast<unsigned>(tiling.blocks);
    const PairArguments arguments{input.terms, first,
                                  hidden,      second,
                                  epilogue,    fmt::format("(int)(blockIdx.x / {})", blocks)};
    kernel.emit(arguments.call("bottleneck", kernel),
                {.grid = {static_cast<unsigned>(pair.first.rows()) * blocks, 1, 1},
                 .threads = static_cast<unsigned>(32 * tiling.warps),
                 .cluster = {blocks, 1, 1}},
                residents_with(tiling.registers, tiling.warps));
  }
};

}  // namespace

std::vector<EstimatedTactic> bottleneck_candidates(const ProductPair& pair, const GpuInfo& gpu) {
  if (!pair.first.y.is_pointwise() || !pair.first.x.is_pointwise() ||
      pair.first.columns > kWidestBottleneck || pair.has_row_reductions())
    return {};
  const std::optional<PooledInput> input = PooledInput::of(pair.first);
  if (!input || pair.first.rows() > kMostPooledRows) return {};
  const auto kernel = std::make_shared<const Bottleneck>(Bottleneck{pair, *input});
  std::vector<EstimatedTactic> candidates;
  for (int blocks = 1; blocks <= (gpu.has_clusters() ? 8 : 1); blocks *= 2) {
    for (const int warps : {2, 4, 8, 16}) {
      BottleneckTiling tiling{blocks, warps};
      const std::int64_t busy = std::max(kernel->chunks * kernel->slices(tiling), kernel->bands);
      if ((tiling.team() > 2 && tiling.team() >= 2 * busy) || !kernel->fit_registers(tiling))
        continue;
      candidates.push_back({{fmt::format("bottleneck:c{}:w{}", blocks, warps),
                             [kernel, tiling](Emitter& emitter) { kernel->emit(tiling, emitter); }},
                            kernel->microseconds(tiling, gpu),
                            fmt::format("c{}", blocks)});
    }
  }
  return candidates;
}

}  // namespace dynotune::cuda
