#include <unordered_map>

#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

class Hoister {
 public:
  Hoister(ir::Graph& graph, Shape shape) : graph_(graph), shape_(std::move(shape)) {}

  Expr operator()(const Expr& part) {
    if (!part->has_load || part->is_index || part->op == ir::Op::load) return part;
    if (const auto found = done_.find(part->id); found != done_.end()) return found->second;
    Shape distinct = shape_;
    for (size_t axis = 0; axis < distinct.size(); ++axis) {
      if ((part->free_variables >> axis & 1) == 0) distinct[axis] = 1;
    }
    if (distinct != shape_ && is_constant_in(graph_, part)) {
      const ir::Value stored =
          graph_.map(part->type, distinct, [&](const ir::Index&) { return part; });
      return done_[part->id] = graph_.at(stored, ir::axis_variables(distinct));
    }
    if (part->op == ir::Op::reduce) return part;
    std::vector<Expr> operands;
    for (const Expr& operand : part->operands) operands.push_back((*this)(operand));
    return done_[part->id] = ir::with_operands(part, std::move(operands));
  }

 private:
  ir::Graph& graph_;
  Shape shape_;
  std::unordered_map<ir::ExprId, Expr> done_;
};

}  // namespace

Replacements hoist_constants(ir::Graph& graph) {
  Replacements replacements;
  const Readers readers(graph);
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<ir::Value>(number);
    if (graph[value].as<ir::Map>() == nullptr || graph[value].is_constant ||
        !readers.is_live(value))
      continue;
    graph.set_origins(graph[value].origins);
    const Expr body = body_at(graph, value, {});
    const Expr rest = Hoister(graph, graph.shape(value))(body);
    if (rest.same_as(body)) continue;
    replacements[value] =
        graph.map(graph.type(value), graph.shape(value), [&](const ir::Index&) { return rest; });
  }
  return replacements;
}

}  // namespace dynotune::passes
