#include "onnx/ops/sorting.h"

#include "onnx/ops/elements.h"

namespace dynotune::onnx {

Value sorted_rows(ir::Graph& graph, Value keys, int axis, std::int64_t count, bool is_descending) {
  const Shape across = with(graph.shape(keys), axis, 1);
  const Shape domain{element_count(across), graph.shape(keys)[axis]};
  const Value room = filled(graph, DType::i32, {domain[0], count}, 0);
  if (domain[1] <= 1 || count == 0) return room;
  Element rank_of = [&](const Index& at) {
    const Expr key = graph.at(keys, with(ir::unflatten(at[0], across), axis, at[1]));
    return key.depends_on(at[1]) ? ir::rank_in_row(key, at[1], is_descending) : at[1];
  };
  // In a short row all pairs are the quickest, and a map of its own compares them in vectors.
  constexpr std::int64_t kShortRow = 64;
  if (domain[1] <= kShortRow) {
    const Value ranks = graph.map(DType::i32, domain, rank_of);
    rank_of = [&graph, ranks](const Index& at) { return graph.at(ranks, at); };
  }
  return graph.update(room, domain, 1, [&](const Index& at, const Expr&) {
    return ir::Write{{at[0], to_index(rank_of(at), {0, count})}, at[1]};
  });
}

Value sorted_positions(ir::Graph& graph, Value keys, int axis, std::int64_t count,
                       bool is_descending) {
  const Shape shape = graph.shape(keys);
  const Value rows = sorted_rows(graph, keys, axis, count, is_descending);
  return graph.map(DType::i64, with(shape, axis, count), [&](const Index& at) {
    return graph.at(rows, {ir::flatten(with(at, axis, 0), with(shape, axis, 1)), at[axis]});
  });
}

}  // namespace dynotune::onnx
