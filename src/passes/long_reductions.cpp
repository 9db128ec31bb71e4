#include <algorithm>
#include <functional>

#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

const Knob kSplitReductions({
    .name = "reduce:split",
    .values = {"4096", "1024", "16384", "off"},
    .help = "The length of the pieces that a very long reduction with few results is cut into.",
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

constexpr std::int64_t kShortestSplit = 1 << 15;
constexpr std::int64_t kMostResults = 256;

/// The piece becomes the first axis: with channels last, neighbouring threads must take
/// neighbouring channels.
ir::Expr stored_by_piece(ir::Graph& graph, Shape shape, const ir::Expr& partial) {
  ir::Index own = ir::axis_variables(shape);
  std::ranges::rotate(own, own.end() - 1);
  std::ranges::rotate(shape, shape.end() - 1);
  const ir::Value stored = graph.map(partial->type, shape, [&](ir::Index at) {
    std::ranges::rotate(at, at.begin() + 1);
    return ir::substitute(partial, at);
  });
  return graph.at(stored, own);
}

}  // namespace

Replacements split_long_reductions(ir::Graph& graph, Choices& choices) {
  Replacements replacements;
  const Readers readers(graph);
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<ir::Value>(number);
    const auto* map = graph[value].as<ir::Map>();
    if (map == nullptr || !readers.is_live(value) || map->body->reduce_depth != 1) continue;
    const Shape shape = graph.shape(value);
    if (element_count(shape) > kMostResults || shape.size() > 8) continue;
    graph.set_origins(graph[value].origins);
    const ir::Expr whole = body_at(graph, value, {});
    const ir::Expr split = ir::rewrite(whole, [&](const ir::Expr& part) {
      if (part->op != ir::Op::reduce || ir::extent_of(part) <= kShortestSplit ||
          choices.get(kSplitReductions) == "off") {
        return part;
      }
      const std::int64_t piece = choices.number(kSplitReductions);
      return ir::in_two_passes(part, shape, ceil_div(ir::extent_of(part), piece), piece,
                               std::bind_front(stored_by_piece, std::ref(graph)));
    });
    if (split.same_as(whole)) continue;
    replacements[value] =
        graph.map(graph.type(value), shape, [&](const ir::Index&) { return split; });
  }
  return replacements;
}

}  // namespace dynotune::passes
