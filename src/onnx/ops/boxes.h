#pragma once

#include "onnx/node.h"

namespace dynotune::onnx {

/// The low and the high end of a box on axis 0 or 1.
using BoxEnds = std::function<std::pair<Expr, Expr>(const Expr& box, int axis)>;

/// Intersection over union of boxes `a` and `b`.
inline Expr overlap_ratio(const BoxEnds& ends, const Expr& a, const Expr& b) {
  Expr shared = 1;
  Expr area_a = 1;
  Expr area_b = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low_a, high_a] = ends(a, axis);
    const auto [low_b, high_b] = ends(b, axis);
    shared = shared * max(min(high_a, high_b) - max(low_a, low_b), 0);
    area_a = area_a * (high_a - low_a);
    area_b = area_b * (high_b - low_b);
  }
  return select(shared > 0, shared / (area_a + area_b - shared), 0);
}

using Suppresses = std::function<Expr(const Expr& row, const Expr& chosen, const Expr& box)>;

/// Goes through the first `counts[row]` boxes of `order[row]`, and chooses up to `most` that no
/// earlier choice suppresses. Gives [row, slot], as int32: each one's number plus 1, then zeros.
Value unsuppressed_boxes(ir::Graph& graph, Value order, Value counts, std::int64_t most,
                         ir::Range boxes, const Suppresses& suppresses);

}  // namespace dynotune::onnx
