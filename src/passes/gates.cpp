// A gated layer such as SwiGLU or GEGLU multiplies two halves, which many models take from one
// product. Where no epilogue can combine columns, that needs a kernel of its own. As two
// products, the second takes the first's result in its epilogue.
#include "passes/gates.h"

#include <algorithm>
#include <array>
#include <set>

#include "ir/transform.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Value;

const Knob kGate({
    .name = "fuse:gate",
    .values = {"auto", "apart", "merged"},
    .help = "Whether the halves of a gated layer, such as SwiGLU's gate and up, are two products "
            "or one. auto merges them where fuse:columns applies, and else parts large ones.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.08,
    .rebuild = Rebuild::retime,
});

/// Below this a pass over the result is quicker than a second product is to start.
constexpr std::int64_t kFewestPartedElements = 1 << 20;

/// A product of two halves, and its result with any bias.
struct Packed {
  Value product{};
  Value result{};
  /// The result's element, over the product's axes.
  Expr element;
  int axis = 0;
  Shape half;
};

std::optional<Packed> as_packed(const ir::Graph& graph, const Readers& readers, Value value) {
  constexpr std::int64_t kColumnMultiple = 16;
  const ir::Node& node = graph[value];
  const auto* conv = node.as<ir::Conv>();
  const bool is_dense = conv != nullptr
                            ? conv->groups == 1
                            : node.as<ir::MatMul>() != nullptr && node.shape.size() == 2;
  if (!is_dense || !readers.is_live(value) || node.is_constant || !is_float(node.type) ||
      node.shape[1] % kColumnMultiple != 0)
    return std::nullopt;
  // Weights that are decoded from codes stay whole.
  const Expr weight =
      read_through(graph, node.inputs[1], ir::axis_variables(graph[node.inputs[1]].shape));
  if (weight->op != ir::Op::load || graph[source_of(weight)].as<ir::Constant>() == nullptr)
    return std::nullopt;

  Packed packed{value, value, graph.at(value, ir::axis_variables(node.shape)),
                conv != nullptr ? 0 : 1, node.shape};
  packed.half[1] /= 2;
  if (const std::optional<Expr> body = pointwise_reader(graph, readers, value)) {
    packed.result = readers.of(value)[0];
    packed.element = *body;
    const auto is_own = [&](Value input) { return input == value || graph[input].is_constant; };
    if (!std::ranges::all_of(graph[packed.result].inputs, is_own)) return std::nullopt;
  }
  return packed;
}

ir::Index in_half(const Packed& packed, ir::Index at, int side) {
  at[1] = at[1] + side * packed.half[1];
  return at;
}

/// The half that `load` reads, in order, at the points of `reader`.
std::optional<int> half_read_by(const ir::Graph& graph, const Packed& packed, const Expr& load,
                                const Shape& reader) {
  if (element_count(reader) != element_count(packed.half)) return std::nullopt;
  const Expr position = ir::flatten(load->operands, graph[packed.result].shape);
  for (const int side : {0, 1}) {
    const ir::Index at = in_half(packed, reshaped_axes(reader, packed.half), side);
    if (position.same_as(ir::flatten(at, graph[packed.product].shape))) return side;
  }
  return std::nullopt;
}

/// Whether only pointwise maps of a half read it, and both halves are read.
bool is_gated(const ir::Graph& graph, const Readers& readers, const Packed& packed) {
  std::set<int> sides;
  for (const Value reader : readers.of(packed.result)) {
    if (reader == Readers::kOutput || graph[reader].as<ir::Map>() == nullptr ||
        is_view(graph, reader) || graph[reader].as<ir::Map>()->body->reduce_depth > 0)
      return false;
    for (const Expr& load : ir::loads_in({body_at(graph, reader, {})})) {
      if (source_of(load) != packed.result) continue;
      const std::optional<int> side = half_read_by(graph, packed, load, graph[reader].shape);
      if (!side) return false;
      sides.insert(*side);
    }
  }
  return sides.size() == 2;
}

Value add_half(ir::Graph& graph, const Packed& packed, int side) {
  const ir::Node whole = graph[packed.product];
  graph.set_origins(whole.origins);
  const Value weights =
      graph.slice(whole.inputs[1], packed.axis, side * packed.half[1], packed.half[1]);
  const Value product = whole.as<ir::Conv>() != nullptr
                            ? graph.conv(whole.inputs[0], weights, *whole.as<ir::Conv>())
                            : graph.matmul(whole.inputs[0], weights);
  graph.set_origins(graph[packed.result].origins);
  return graph.map(graph.type(packed.result), packed.half, [&](const ir::Index& at) {
    return ir::replace_loads(
        ir::substitute(packed.element, in_half(packed, at, side)), [&](const Expr& load) {
          return source_of(load) == packed.product ? graph.at(product, at) : load;
        });
  });
}

void part_halves(ir::Graph& graph, const Readers& readers, const Packed& packed,
                 Replacements& replacements) {
  const std::array halves{add_half(graph, packed, 0), add_half(graph, packed, 1)};
  const std::vector<Value>& all = readers.of(packed.result);
  for (const Value reader : std::set(all.begin(), all.end())) {
    // It may read another gated layer too.
    const Value latest = replacements.contains(reader) ? replacements[reader] : reader;
    const ir::Node node = graph[latest];
    const Expr body = ir::replace_loads(body_at(graph, latest, {}), [&](const Expr& load) {
      if (source_of(load) != packed.result) return load;
      return graph.at(halves.at(half_read_by(graph, packed, load, node.shape).value()),
                      reshaped_axes(node.shape, packed.half));
    });
    graph.set_origins(node.origins);
    replacements[reader] =
        graph.map(node.type, node.shape, [&](const ir::Index&) { return body; }, node.valid);
  }
}

}  // namespace

bool merges_gate(Choices& choices, const std::string& site, bool usually) {
  return takes_form(choices, kGate, site, "merged", "apart", usually);
}

Replacements part_gates(ir::Graph& graph, Choices& choices, const GateTest& takes_gate) {
  const Readers readers(graph);
  Replacements replacements;
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const std::optional<Packed> packed = as_packed(graph, readers, static_cast<Value>(number));
    if (!packed || !is_gated(graph, readers, *packed)) continue;
    const bool is_large = 2 * element_count(packed->half) >= kFewestPartedElements;
    const ir::Node& product = graph[packed->product];
    if (!merges_gate(choices, site_of(product), !is_large || takes_gate(product)))
      part_halves(graph, readers, *packed, replacements);
  }
  return replacements;
}

}  // namespace dynotune::passes
