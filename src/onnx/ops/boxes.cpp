#include "onnx/ops/boxes.h"

#include "ir/early_exit.h"
#include "onnx/ops/elements.h"

namespace dynotune::onnx {

Value unsuppressed_boxes(ir::Graph& graph, Value order, Value counts, std::int64_t most,
                         ir::Range boxes, const Suppresses& suppresses) {
  const Shape shape = graph.shape(order);
  const Value chosen = filled(graph, DType::i32, {shape[0], most}, 0);
  return graph.update(chosen, {shape[0]}, shape[1], [&](const Index& at, const Expr& step) {
    const Expr box = to_index(graph.at(order, {at[0], step}), boxes);
    // `most` may be far more than are chosen. A few probes bound those to within a factor of two.
    Expr in_use = ir::integer_constant(DType::i32, most);
    constexpr std::int64_t kFirstProbe = 32;
    for (std::int64_t slots = kFirstProbe; slots < most; slots *= 2)
      in_use = select(graph.at(chosen, {at[0], slots}) > 0, in_use, min(in_use, slots));
    // One pass finds the first free slot, or gives `most` if a chosen box suppresses this one.
    const Expr slot = ir::reduce_first(Op::max, most, in_use, [&](const Expr& k) {
      const Expr rival = graph.at(chosen, {at[0], k});
      const Expr next = select(suppresses(at[0], to_index(rival - 1, boxes), box), most, k + 1);
      return select(rival > 0, cast(next, DType::i32), 0);
    });
    const Expr has_room = graph.at(chosen, {at[0], most - 1}) <= 0;
    return ir::Write{
        {at[0], to_index(slot, {0, most})}, box + 1, has_room && step < graph.at(counts, at)};
  });
}

}  // namespace dynotune::onnx
