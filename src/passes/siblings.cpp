#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Value;

const Knob kMergeSiblings({
    .name = "fuse:siblings",
    .values = {"on", "off"},
    .help = "Merge products of one activation with several weights, such as Q, K and V.",
    .per_site = true,
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

struct Sibling {
  Value product{};
  /// The product, or the map that adds its bias.
  Value result{};
  /// Over the product's axes.
  Expr bias = ir::real_constant(DType::f32, 0);
};

/// The body of the one map that reads `value`, over `value`'s own axes, if it reads it in order.
std::optional<Expr> pointwise_reader(const ir::Graph& graph, const Readers& readers, Value value) {
  const auto reader = readers.sole(value);
  const Shape& shape = graph[value].shape;
  if (!reader || graph[*reader].as<ir::Map>() == nullptr || is_view(graph, *reader) ||
      element_count(graph[*reader].shape) != element_count(shape)) {
    return std::nullopt;
  }
  const Expr body = body_at(graph, *reader, reshaped_axes(shape, graph[*reader].shape));
  const bool in_order = std::ranges::all_of(ir::loads_in({body}), [&](const Expr& load) {
    return source_of(load) != value || reads_in_order(load, shape, shape);
  });
  return in_order && body->reduce_depth == 0 ? std::optional(body) : std::nullopt;
}

/// Nothing if merging would cost the product an epilogue beyond its bias.
std::optional<Sibling> as_sibling(const ir::Graph& graph, const Readers& readers, Value product) {
  const auto body = pointwise_reader(graph, readers, product);
  if (!body) return Sibling{product, product};
  const Value biased = readers.of(product)[0];
  if ((*body)->op != ir::Op::add || graph.type(biased) != graph.type(product) ||
      pointwise_reader(graph, readers, biased)) {
    return std::nullopt;
  }
  for (const size_t side : {0, 1}) {
    const Expr& own = body->operand(side);
    const Expr& bias = body->operand(1 - side);
    if (own->op == ir::Op::load && source_of(own) == product && is_constant_in(graph, bias) &&
        (bias->free_variables & 1) == 0) {
      return Sibling{product, biased, bias};
    }
  }
  return std::nullopt;
}

void merge(ir::Graph& graph, const std::vector<Sibling>& siblings, Replacements& replacements) {
  const ir::Node first = graph[siblings[0].product];
  std::vector<std::string> origins;
  for (const Sibling& sibling : siblings) {
    add_origins(origins, graph[sibling.product].origins);
    add_origins(origins, graph[sibling.result].origins);
  }
  graph.set_origins(origins);
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Sibling& sibling : siblings) {
    weights.push_back(graph[sibling.product].inputs[1]);
    biases.push_back(graph.map(DType::f32, {1, graph[sibling.product].shape[1]},
                               [&](const ir::Index&) { return sibling.bias; }));
  }
  Value merged = graph.matmul(first.inputs[0], graph.concat(weights, 1));
  if (std::ranges::any_of(siblings,
                          [](const Sibling& each) { return each.result != each.product; })) {
    merged = graph.pointwise(first.type, {merged, graph.concat(biases, 1)},
                             [](const std::vector<Expr>& x) { return x[0] + x[1]; });
  }
  graph.set_origins({});
  std::int64_t start = 0;
  for (const Sibling& sibling : siblings) {
    const std::int64_t columns = graph[sibling.product].shape[1];
    replacements[sibling.result] =
        graph.reshape(graph.slice(merged, 1, start, columns), graph.shape(sibling.result));
    start += columns;
  }
}

}  // namespace

Replacements merge_siblings(ir::Graph& graph, const SitePrecisions& precisions, Choices& choices,
                            bool fills_prologues) {
  // Slices must start on a vector's edge to stay views.
  constexpr std::int64_t kColumnMultiple = 8;
  constexpr size_t kMostSiblings = 8;
  const Readers readers(graph);
  std::map<Value, std::vector<Sibling>> families;
  for (int number = 0; number < graph.size(); ++number) {
    const auto value = static_cast<Value>(number);
    const ir::Node& node = graph[value];
    if (node.as<ir::MatMul>() == nullptr || !readers.is_live(value) || node.is_constant ||
        !is_float(node.type) || node.shape.size() != 2 || !graph[node.inputs[1]].is_constant ||
        node.shape[1] % kColumnMultiple != 0) {
      continue;
    }
    auto& family = families[node.inputs[0]];
    // The first sibling's site decides for all of them.
    if (!family.empty() && precisions.sets_apart(node, graph[family[0].product])) continue;
    auto sibling = as_sibling(graph, readers, value);
    if (!sibling && fills_prologues && node.shape[0] <= kFewRows) sibling = {value, value};
    if (sibling && family.size() < kMostSiblings) family.push_back(*sibling);
  }
  Replacements replacements;
  for (const auto& [key, siblings] : families) {
    if (siblings.size() > 1 && choices.on(kMergeSiblings, site_of(graph[siblings[0].product]))) {
      merge(graph, siblings, replacements);
    }
  }
  return replacements;
}

}  // namespace dynotune::passes
