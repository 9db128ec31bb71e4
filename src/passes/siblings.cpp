#include <algorithm>
#include <set>

#include "ir/transform.h"
#include "passes/gates.h"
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
    .site_gain = 0.03,
    .rebuild = Rebuild::retime,
});

struct Sibling {
  Value product{};
  /// The product, or the map that adds its bias.
  Value result{};
  /// Over the product's axes.
  Expr bias = ir::real_constant(DType::f32, 0);
};

/// The pointwise maps that follow from `product`, as far as an activation function reaches.
std::set<Value> maps_after(const ir::Graph& graph, const Readers& readers, Value product) {
  constexpr size_t kMostMaps = 24;
  std::set<Value> maps{product};
  for (auto each = maps.begin(); each != maps.end() && maps.size() < kMostMaps; ++each) {
    for (const Value reader : readers.of(*each)) {
      const auto* map = reader == Readers::kOutput ? nullptr : graph[reader].as<ir::Map>();
      if (map != nullptr && map->body->reduce_depth == 0 && !is_view(graph, reader) &&
          element_count(graph[reader].shape) == element_count(graph[product].shape))
        maps.insert(reader);
    }
  }
  return maps;
}

/// An activation that is spelled out reads its input several times.
bool has_activation(const ir::Graph& graph, const Readers& readers, Value product) {
  return std::ranges::any_of(maps_after(graph, readers, product), [&](Value each) {
    const auto* map = graph[each].as<ir::Map>();
    return map != nullptr && ir::functions_in(map->body) > 0;
  });
}

/// Nothing if merging would cost the product an epilogue beyond its bias.
std::optional<Sibling> as_sibling(const ir::Graph& graph, const Readers& readers, Value product) {
  if (has_activation(graph, readers, product)) return std::nullopt;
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

/// Whether pointwise work joins the two products, as it does a gate and what it gates.
bool gate_each_other(const ir::Graph& graph, const Readers& readers, Value first, Value second) {
  const std::set<Value> maps = maps_after(graph, readers, first);
  return graph[first].shape == graph[second].shape &&
         std::ranges::any_of(maps_after(graph, readers, second),
                             [&](Value map) { return maps.contains(map); });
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
                            bool fills_prologues, const GateTest& takes_gate) {
  // Slices must start on a vector's edge to stay views.
  constexpr std::int64_t kColumnMultiple = 8;
  constexpr size_t kMostSiblings = 8;
  const Readers readers(graph);
  std::map<Value, std::vector<Sibling>> families;
  // Those that have epilogues to lose.
  std::map<Value, std::vector<Sibling>> gates;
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
    if (!sibling) gates[node.inputs[0]].push_back({value, value});
  }
  Replacements replacements;
  for (const auto& [key, siblings] : families) {
    if (siblings.size() > 1 && choices.on(kMergeSiblings, site_of(graph[siblings[0].product]))) {
      merge(graph, siblings, replacements);
    }
  }
  for (auto& [key, pair] : gates) {
    // A gate whose activation is plain arithmetic may seem to have no epilogue.
    if (families[key].size() == 1) pair.push_back(families[key][0]);
    std::ranges::sort(pair, {}, &Sibling::product);
    if (pair.size() != 2) continue;
    const ir::Node first = graph[pair[0].product];
    // The halves that part_gates() made have one site, and it has chosen for them.
    if (site_of(first) != site_of(graph[pair[1].product]) &&
        !precisions.sets_apart(graph[pair[1].product], first) &&
        gate_each_other(graph, readers, pair[0].product, pair[1].product) &&
        merges_gate(choices, site_of(first), takes_gate(first)))
      merge(graph, pair, replacements);
  }
  return replacements;
}

}  // namespace dynotune::passes
