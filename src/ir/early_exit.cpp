#include "ir/early_exit.h"

#include "ir/extents.h"
#include "ir/transform.h"

namespace dynotune::ir {
namespace {

/// Whether `test` is `variable < limit` for data that the variable does not reach.
bool is_limit_on(const Expr& variable, const Expr& test) {
  if (test->op != Op::less) return false;
  const Expr& limit = test.operand(1);
  return !is_float(limit->type) && size_of(limit->type) >= 4 && !limit.depends_on(variable) &&
         test.operand(0).same_as(cast(variable, limit->type));
}

}  // namespace

Expr can_still_store(const Kernel& kernel) {
  const Expr step = kernel.step();
  return conjuncts_where(kernel.condition, [&](const Expr& test) {
    return test->reduce_depth == 0 && (!test.depends_on(step) || is_limit_on(step, test));
  });
}

Expr reduce_first(Op op, std::int64_t extent, const Expr& count,
                  const std::function<Expr(const Expr&)>& body) {
  return reduce(op, extent, [&](const Expr& k) {
    const Expr term = body(k);
    return select(cast(k, DType::i32) < count, term, identity_of(op, term->type));
  });
}

std::optional<Expr> terms_in_use(const Expr& reduction) {
  const Expr& term = reduction.operand(1);
  if (term->op != Op::select || !is_limit_on(reduction.operand(0), term.operand(0)) ||
      !term.operand(2).same_as(identity_of(combiner_of(reduction), term->type)))
    return std::nullopt;
  const Expr& count = term.operand(0).operand(1);
  return count->type == DType::i32 && count->has_load ? std::optional(count) : std::nullopt;
}

}  // namespace dynotune::ir
