#pragma once

#include "ir/extents.h"
#include "ir/kernel.h"

namespace dynotune::ir {

/// The tests of a kernel's condition that, once one fails at a step, fail at all later ones. Such a
/// step stores nothing, so the next finds the buffer as it was.
inline Expr can_still_store(const Kernel& kernel) {
  const Expr step = kernel.step();
  return conjuncts_where(kernel.condition, [&](const Expr& test) {
    const bool bounds_step = test->op == Op::less &&
                             test.operand(0).same_as(cast(step, DType::i64)) &&
                             !test.operand(1).depends_on(step);
    return test->reduce_depth == 0 && (bounds_step || !test.depends_on(step));
  });
}

}  // namespace dynotune::ir
