// Exporters spell a roll as two slices joined the other way round. As one load it is a view, which
// composes with the reshapes around it, such as a shifted window's.
#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

/// The body of map `value` as one load, if it rolls a tensor along an axis.
std::optional<ir::Expr> as_roll(const ir::Graph& graph, ir::Value value) {
  const ir::Expr body = body_at(graph, value, {});
  if (body->op != ir::Op::select || body.operand(0)->op != ir::Op::less) return std::nullopt;
  const ir::Expr& position = body.operand(0).operand(0);
  const ir::Expr& turn = body.operand(0).operand(1);
  if (position->op != ir::Op::variable || turn->op != ir::Op::constant) return std::nullopt;
  const auto side = [&](size_t number) {
    const ir::Expr& load = body.operand(number);
    return load->op == ir::Op::load ? read_through(graph, source_of(load), load->operands) : load;
  };
  const ir::Expr head = side(1);
  if (head->op != ir::Op::load || graph.shape(source_of(head)) != graph.shape(value))
    return std::nullopt;
  const auto read_at = [&](const ir::Expr& place) {
    ir::Index at = ir::axis_variables(graph[value].shape);
    at[position->integer] = place;
    return graph.at(source_of(head), at);
  };
  const std::int64_t length = position->range.high + 1;
  if (!head.same_as(read_at(position - turn + length)) ||
      !side(2).same_as(read_at(position - turn)))
    return std::nullopt;
  return read_at(ir::floor_mod(position - turn, length));
}

}  // namespace

Replacements find_rolls(ir::Graph& graph) {
  Replacements replacements;
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<ir::Value>(number);
    const ir::Node& node = graph[value];
    if (node.as<ir::Map>() == nullptr || node.is_constant || node.inputs.size() != 2 ||
        !ir::is_always(node.valid))
      continue;
    const std::optional<ir::Expr> roll = as_roll(graph, value);
    if (!roll) continue;
    graph.set_origins(node.origins);
    replacements[value] =
        graph.map(graph.type(value), graph.shape(value), [&](const ir::Index&) { return *roll; });
  }
  return replacements;
}

}  // namespace dynotune::passes
