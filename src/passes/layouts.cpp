// A tensor is laid out so that the heavy operations that read it see a plain view, and otherwise
// like the largest tensor it is made from.
#include <algorithm>

#include "ir/index.h"
#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/stages.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using Order = std::vector<int>;

const Knob kChannels({
    .name = "layout:channels",
    .values = {"auto", "first", "last"},
    .help = "Where the channels of an image that is stored lie in memory: before its pixels (NCHW) "
            "or after them (NHWC). What is computed from it pointwise follows.",
    .per_site = true,
    .gain = 0.0005,
    .site_gain = 0.01,
    .rebuild = Rebuild::retime,
});

/// Whether `load` steps through memory with the second axis of `shape`, as with an image that is
/// made of tokens, or of a transposed convolution's phases.
bool runs_along_channels(const Expr& load, const Stage& source, const Shape& shape) {
  const Expr channel = ir::axis_variables(shape)[1];
  return std::ranges::any_of(
      ir::Sum::of(ir::dot(load->operands, source.strides())).terms,
      [&](const ir::Term& term) { return term.coefficient == 1 && term.atom.same_as(channel); });
}

Order inherited_order(const Stages& stages, const Stage& stage) {
  Expr largest;
  for (const Expr& load : ir::loads_in({stage.value})) {
    const Stage& source = stages[load->integer];
    if (source.is_constant) continue;
    if (!largest.defined() ||
        element_count(source.shape) > element_count(stages[largest->integer].shape)) {
      largest = load;
    }
  }
  if (!largest.defined()) return {};
  const Stage& source = stages[largest->integer];
  const size_t rank = stage.shape.size();
  const bool is_of_tokens = source.shape.size() < 4 && rank == 4;
  if ((is_of_tokens || source.order == channels_last(rank)) && stage.value->reduce_depth == 0 &&
      runs_along_channels(largest, source, stage.shape))
    return channels_last(rank);
  if (source.order.empty() || source.shape.size() != rank) return {};
  // Each axis must come from the same axis, as in pointwise work, pooling, padding and joins.
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::uint64_t others = ((1ULL << ir::kMaxRank) - 1) & ~(1ULL << axis);
    if ((largest.operand(axis)->free_variables & others) != 0) return {};
  }
  return source.order;
}

/// How many operands read stage `number` with their channels or their last axis contiguous.
int operands_served(const Stages& stages, int number, const Order& order) {
  const Shape strides = strides_in_order(stages[number].shape, order);
  int served = 0;
  for (const int each : stages[number].readers) {
    const Stage& reader = stages[each];
    for (const Operand& operand : reader.operands) {
      if (operand.element->op != ir::Op::load || operand.element->integer != number) continue;
      const auto view = ir::as_strided(ir::dot(operand.element->operands, strides), operand.shape);
      const size_t last = operand.shape.size() - 1;
      const size_t axis = reader.operation->visit([&](const ir::MatMul&) { return last; },
                                                  [](const ir::Conv&) { return size_t{1}; },
                                                  [&](const ir::Attention&) { return last; });
      if (view && view->strides[axis] <= 1) ++served;
    }
  }
  return served;
}

/// The likeliest first.
std::vector<Order> possible_orders(const Stages& stages, const Stage& stage) {
  using Orders = std::vector<Order>;
  const Order channels = channels_last(stage.shape.size());
  if (stage.is_map()) return {inherited_order(stages, stage), {}, channels};
  if (!stage.is_heavy()) return {Order{}};
  return stage.operation->visit([](const ir::MatMul&) { return Orders{Order{}}; },
                                [&](const ir::Conv&) { return Orders{channels}; },
                                [](const ir::Attention&) { return Orders{{0, 2, 1, 3}, {}}; });
}

/// Whether it is an image of several channels and pixels, and so has two layouts to choose from.
bool has_choice_of_layout(const Stages& stages, const Stage& stage) {
  const Shape& shape = stage.shape;
  if (stage.update || shape[1] == 1 || element_count(shape) == shape[0] * shape[1]) return false;
  if (stage.is_heavy()) return stage.as<ir::Conv>() != nullptr;
  const auto is_convolved = [&](int each) {
    return stages[each].as<ir::Conv>() != nullptr && stages[each].shape.size() == shape.size();
  };
  return stage.order == channels_last(shape.size()) ||
         std::ranges::any_of(stage.sources(), is_convolved);
}

}  // namespace

void choose_layouts(Stages& stages, Choices& choices) {
  for (int number = 0; number < std::ssize(stages); ++number) {
    Stage& stage = stages[number];
    const size_t rank = stage.shape.size();
    if (stage.kind != Stage::Kind::computed || stage.is_constant || rank < 3) continue;
    const std::vector<Order> candidates = possible_orders(stages, stage);
    stage.order = *std::ranges::max_element(
        candidates, {}, [&](const Order& order) { return operands_served(stages, number, order); });
    if (!has_choice_of_layout(stages, stage)) continue;
    const Order last = channels_last(rank);
    const std::string channels = choose_among(choices, kChannels, stage.site,
                                              {"auto", stage.order == last ? "first" : "last"});
    if (channels != "auto") stage.order = channels == "last" ? last : Order{};
  }
}

}  // namespace dynotune::passes
