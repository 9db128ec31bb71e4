// Two products whose results are added, as at a residual block's projection, are one product of
// their inputs side by side. One result then never goes to memory.
#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_passes.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Value;

const Knob kMergeSums({
    .name = "fuse:sums",
    .values = {"auto", "on", "off"},
    .help = "Merge two matmuls or 1x1 convolutions whose results are added; auto does where those "
            "are large, and wider than both inputs together.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.05,
    .rebuild = Rebuild::retime,
});

/// A smaller result stays in L2, and its product runs beside the other one.
constexpr std::int64_t kFewestSummedElements = 1 << 23;

bool is_pointwise_layer(const ir::Graph& graph, const ir::Node& node) {
  if (!node.is_heavy() || node.is_constant || !graph[node.inputs[1]].is_constant ||
      graph[node.inputs[0]].is_constant)
    return false;
  const Shape& weights = graph[node.inputs[1]].shape;
  const auto* conv = node.as<ir::Conv>();
  if (conv == nullptr) return node.as<ir::MatMul>() != nullptr && node.shape.size() == 2;
  return conv->groups == 1 && element_count(weights) == weights[0] * weights[1] &&
         conv->padded_shape(graph[node.inputs[0]].shape) == graph[node.inputs[0]].shape;
}

/// The last of the sums that `value` is a term of, while nothing else reads any of them.
Value last_sum_of(const ir::Graph& graph, const Readers& readers, Value value) {
  while (const std::optional<Expr> body = pointwise_reader(graph, readers, value)) {
    const Expr sum = without_rounding(*body);
    const auto is_own = [&](const Expr& term) {
      return term->op == ir::Op::load && source_of(term) == value;
    };
    const auto reads_own = [&](const Expr& term) {
      return std::ranges::any_of(ir::loads_in({term}), is_own);
    };
    if (sum->op != ir::Op::add || std::ranges::none_of(sum->operands, is_own) ||
        std::ranges::all_of(sum->operands, reads_own))
      break;
    value = readers.of(value)[0];
  }
  return value;
}

/// Only the pixels that a strided convolution reads.
Value input_read_by(ir::Graph& graph, const ir::Node& product) {
  Value input = product.inputs[0];
  for (int axis = 2; axis < std::ssize(product.shape); ++axis) {
    input =
        graph.slice(input, axis, 0, product.shape[axis], product.as<ir::Conv>()->strides[axis - 2]);
  }
  return input;
}

/// The later product gives the whole sum, and the earlier one zeros.
void merge_terms(ir::Graph& graph, Value earlier, Value later, Replacements& replacements) {
  const ir::Node first = graph[earlier];
  const ir::Node second = graph[later];
  std::vector<std::string> origins = second.origins;
  add_origins(origins, first.origins);
  graph.set_origins(origins);
  const Value inputs = graph.concat({input_read_by(graph, first), input_read_by(graph, second)}, 1);
  const auto* conv = second.as<ir::Conv>();
  const Value weights = graph.concat({first.inputs[1], second.inputs[1]}, conv != nullptr ? 1 : 0);
  if (conv != nullptr) {
    ir::Conv unstrided = *conv;
    std::ranges::fill(unstrided.strides, 1);
    replacements[later] = graph.conv(inputs, weights, unstrided);
  } else {
    replacements[later] = graph.matmul(inputs, weights);
  }
  replacements[earlier] = graph.map(
      first.type, first.shape, [](const ir::Index&) { return ir::real_constant(DType::f32, 0); });
}

}  // namespace

Replacements merge_summed_products(ir::Graph& graph, const SitePrecisions& precisions,
                                   Choices& choices) {
  const Readers readers(graph);
  Replacements replacements;
  // By the sum: a term of it that has no partner yet.
  std::map<Value, Value> lone_terms;
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<Value>(number);
    const ir::Node& node = graph[value];
    if (!readers.is_live(value) || !is_float(node.type) || !is_pointwise_layer(graph, node) ||
        !is_half_float(precisions.wanted(graph, node)))
      continue;
    const auto [lone, is_first] = lone_terms.emplace(last_sum_of(graph, readers, value), value);
    if (is_first) continue;
    const Value earlier = std::exchange(lone->second, value);
    const ir::Node& other = graph[earlier];
    const auto has_other_type = [&](int operand) {
      return graph.type(node.inputs[operand]) != node.type ||
             graph.type(other.inputs[operand]) != node.type;
    };
    if (other.shape != node.shape || has_other_type(0) || has_other_type(1) ||
        precisions.wanted(graph, other) != precisions.wanted(graph, node))
      continue;
    // It then saves traffic even if both inputs must be copied.
    const bool pays =
        element_count(node.shape) >= kFewestSummedElements &&
        graph[node.inputs[0]].shape[1] + graph[other.inputs[0]].shape[1] <= node.shape[1];
    if (!takes_form(choices, kMergeSums, site_of(node), "on", "off", pays)) continue;
    lone_terms.erase(lone);
    merge_terms(graph, earlier, value, replacements);
  }
  return replacements;
}

}  // namespace dynotune::passes
