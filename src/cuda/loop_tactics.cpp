// The tactics that are generated loop nests: for regions with no heavy operation, for products and
// convolutions too thin for tensor cores, and as the plain version that every other is checked
// against.
#include "cuda/loop_tactics.h"

#include "base/error.h"
#include "cuda/launch.h"
#include "cuda/providers.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// Windows and small products read more elements than they have, by neighbouring threads.
bool shares_reads(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers) {
  const codegen::LoopShape loop(kernel, buffers);
  if (loop.kind != codegen::LoopShape::Kind::reduction) return false;
  std::int64_t largest = 0;
  for (const ir::Expr& load : ir::loads_in({kernel.value}))
    largest = std::max(largest, buffers[load->integer].count);
  return element_count(kernel.domain) * loop.reduction_length > 2 * largest;
}

void emit_tuned_loop(const ir::Kernel& kernel, const codegen::GpuTuning& tuning, Emitter& emitter) {
  if (element_count(kernel.domain) == 0) return;
  codegen::CudaKernel printed =
      codegen::print_cuda_kernel(kernel, emitter.buffers(), tuning, emitter.choices());
  if (printed.blocks > std::numeric_limits<int>::max())
    fail<TacticUnsuited>("a kernel needs {} blocks", printed.blocks);
  emit_kernel(emitter, std::move(printed.source), std::move(printed.arguments),
              {.grid = {static_cast<unsigned>(printed.blocks), 1, 1},
               .threads = static_cast<unsigned>(printed.threads),
               .wants_l1 = shares_reads(kernel, emitter.buffers())});
}

/// A tactic for each schedule of the loop nest that `prepare` gives. `sketch` is that nest, over
/// `buffers`.
std::vector<Tactic> schedules_of(const TacticRequest& request, std::string_view family,
                                 const ir::Kernel& sketch, const std::vector<ir::Buffer>& buffers,
                                 const std::function<ir::Kernel(Emitter&)>& prepare) {
  std::vector<codegen::GpuTuning> tunings =
      codegen::gpu_tunings(sketch, buffers, request.gpu.multiprocessors);
  if (request.effort < 3)
    tunings.resize(std::min<size_t>(tunings.size(), std::max(request.effort, 1)));
  std::vector<Tactic> tactics;
  tactics.reserve(tunings.size());
  for (const codegen::GpuTuning& tuning : tunings) {
    tactics.push_back(
        {fmt::format("{}:{}", family, tuning.name()), [prepare, tuning](Emitter& emitter) {
           emit_tuned_loop(prepare(emitter), tuning, emitter);
         }});
  }
  return tactics;
}

/// The region, reading its second operand from `buffer`, laid out in `order`.
Region with_packed_weights(Region region, int buffer, const std::vector<int>& order) {
  Operand& weights = region.operands[1];
  weights.element =
      ir::load(buffer, weights.type,
               {View{buffer, 0, strides_in_order(weights.shape, order)}.address(weights.shape)});
  return region;
}

std::vector<Tactic> packed_schedules(const TacticRequest& request, std::string_view family,
                                     DType type, const std::vector<int>& order) {
  const Region& region = request.region;
  const Operand& weights = region.operands[1];
  std::vector<ir::Buffer> buffers = region.buffers;
  buffers.push_back(
      {.role = ir::Buffer::Role::derived, .type = type, .count = element_count(weights.shape)});
  return schedules_of(
      request, family,
      with_packed_weights(region, static_cast<int>(region.buffers.size()), order).as_loop(),
      buffers, [&region, &weights, type, order](Emitter& emitter) {
        const View packed = emitter.materialize(type, weights.shape, weights.element, order);
        return with_packed_weights(region, packed.buffer, order).as_loop();
      });
}

std::vector<int> filters_last(size_t rank) {
  std::vector<int> order = channels_last(rank);
  std::ranges::rotate(order, order.begin() + 1);
  return order;
}

/// Convolutions with so few inputs per group that neighbouring channels are the only vector.
std::vector<Tactic> offer_depthwise(const TacticRequest& request) {
  const auto* conv = request.region.as<ir::Conv>();
  if (conv == nullptr || conv->groups == 1 || request.region.operands[1].shape[1] > 2) return {};
  const Operand& weights = request.region.operands[1];
  return packed_schedules(request, "depthwise", weights.type, filters_last(weights.shape.size()));
}

/// Products with a few rows are bound by reading their weights.
std::vector<Tactic> offer_matrix_vector(const TacticRequest& request) {
  constexpr double kMostFlops = 1 << 24;
  const Region& region = request.region;
  const auto* conv = region.as<ir::Conv>();
  const bool is_product = region.as<ir::MatMul>() != nullptr && region.kernel.domain.size() == 2;
  if (!is_product && (conv == nullptr || conv->groups > 1)) return {};
  const Operand& weights = region.operands[1];
  const std::int64_t rows = element_count(region.kernel.domain) / region.kernel.domain[1];
  if (rows > 64 || (rows > 2 && region.flops() > kMostFlops) || region.reads_neighbours() ||
      !reads_only_constants(weights.element, region.buffers)) {
    return {};
  }
  return packed_schedules(request, "gemv", weights.type,
                          is_product ? std::vector{1, 0} : channels_last(weights.shape.size()));
}

/// Stores `element`, which is over axis_variables(shape), and returns its load.
ir::Expr stored(const Shape& shape, const ir::Expr& element, Emitter& emitter,
                const std::vector<int>& order = {}) {
  const View view = emitter.materialize(element->type, shape, element, order);
  return ir::load(view.buffer, element->type, {view.address(shape)});
}

/// Stores the scores, since as one loop nest each result would compute its whole row of them.
void emit_plain_attention(const Region& region, const ir::Attention& attention, Emitter& emitter) {
  const ir::OperandShapes shapes = shapes_of(region.operands);
  const Shape shape = ir::Attention::score_shape(shapes);
  const ir::Expr score = stored(shape, attention.score_element(shapes, region.reader()), emitter);
  const ir::Expr weight = stored(shape, attention.weight_element(shapes, score), emitter);
  emitter.loop(region.epilogue_of(attention.weighted_sum(shapes, weight, region.reader())));
}

void emit_plain(const Region& region, Emitter& emitter) {
  const Operand& weights = region.operands[1];
  // Neighbouring threads take neighbouring filters or columns.
  const auto with_weights_in = [&](const std::vector<int>& order) {
    const View packed = emitter.materialize(weights.type, weights.shape, weights.element, order);
    const Region own = with_packed_weights(region, packed.buffer, order);
    if (!region.reads_neighbours()) return emitter.loop(own.as_loop());
    // Each neighbour would be a sum of its own.
    const ir::Expr sum =
        cast(own.operation->element(shapes_of(own.operands), own.reader()), DType::f32);
    const Shape& shape = region.kernel.domain;
    emitter.loop(region.epilogue_of(stored(shape, sum, emitter, channels_last(shape.size()))));
  };
  region.operation->visit(
      [&](const ir::MatMul&) { with_weights_in({}); },
      [&](const ir::Conv&) { with_weights_in(filters_last(weights.shape.size())); },
      [&](const ir::Attention& attention) { emit_plain_attention(region, attention, emitter); });
}

/// A sort or a greedy scan as it is written: one thread runs each point's reductions at every step.
/// Past these sizes, checking other tactics against that would hold up a build.
bool is_too_slow_for_checks(const ir::Kernel& kernel) {
  constexpr double kMostTermsOfThread = 1 << 22;
  constexpr double kMostTerms = 1LL << 38;
  double terms = 0;
  ir::visit({kernel.condition}, [&](const ir::Expr& part) {
    if (part->op == ir::Op::reduce) terms += 1.0 * kernel.steps * ir::extent_of(part);
  });
  return terms > kMostTermsOfThread || terms * element_count(kernel.domain) > kMostTerms;
}

std::vector<Tactic> offer_plain(const TacticRequest& request) {
  const Region& region = request.region;
  if (region.is_loop()) {
    const bool is_outdone = request.has_others && region.kernel.condition->reduce_depth > 0;
    if (is_outdone && is_too_slow_for_checks(region.kernel)) return {};
    std::vector<Tactic> tactics = schedules_of(request, "loop", region.kernel, region.buffers,
                                               [&region](Emitter&) { return region.kernel; });
    tactics.back().last_resort = is_outdone;
    return tactics;
  }
  return {{.name = "plain",
           .emit = [&region](Emitter& emitter) { emit_plain(region, emitter); },
           .last_resort = true}};
}

/// A long reduction with few results, such as a mean over an image, as partial results and their
/// total.
std::vector<Tactic> offer_two_passes(const TacticRequest& request) {
  const Region& region = request.region;
  const auto reduces = [](const ir::Store& store) { return store.value->reduce_depth > 0; };
  if (!region.is_loop() || region.kernel.value->reduce_depth != 1 ||
      std::ranges::any_of(region.kernel.further_stores, reduces) || region.kernel.domain.size() > 8)
    return {};
  const codegen::LoopShape loop(region.kernel, region.buffers);
  const std::int64_t results = element_count(region.kernel.domain);
  // Enough pieces for each multiprocessor to have four blocks of 64 results.
  const std::int64_t pieces =
      std::min(ceil_div(256 * request.gpu.multiprocessors, results), loop.reduction_length / 128);
  if (loop.kind != codegen::LoopShape::Kind::reduction || loop.reduction_length < 2048 ||
      pieces < 4)
    return {};
  const auto emit = [&region, loop, pieces](Emitter& emitter) {
    const Shape& shape = region.kernel.domain;
    std::vector<int> order{static_cast<int>(shape.size())};
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) order.push_back(axis);
    }
    order.insert(order.end(), loop.outer_axes.begin(), loop.outer_axes.end());
    ir::Kernel total = region.kernel;
    total.value = ir::rewrite(total.value, [&](const ir::Expr& part) {
      if (part->op != ir::Op::reduce || ir::extent_of(part) != loop.reduction_length) return part;
      return ir::in_two_passes(part, shape, pieces, ceil_div(loop.reduction_length, pieces),
                               [&](const Shape& all, const ir::Expr& partial) {
                                 return stored(all, partial, emitter, order);
                               });
    });
    emitter.loop(total);
  };
  return {{fmt::format("two_pass:{}", pieces), emit}};
}

const Registration kTwoPasses({.rank = 3, .offer = offer_two_passes});
const Registration kDepthwise({.rank = 4, .offer = offer_depthwise});
const Registration kMatrixVector({.rank = 5, .offer = offer_matrix_vector});
const Registration kPlain({.rank = 90, .offer = offer_plain});

}  // namespace

void emit_default_loop(const ir::Kernel& kernel, const GpuInfo& gpu, Emitter& emitter) {
  if (element_count(kernel.domain) == 0) return;
  const auto tunings = codegen::gpu_tunings(kernel, emitter.buffers(), gpu.multiprocessors);
  // Patches take long to compile.
  emit_tuned_loop(kernel, *std::ranges::find(tunings, 1, &codegen::GpuTuning::lines), emitter);
}

}  // namespace dynotune::cuda
