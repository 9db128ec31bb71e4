#include "ir/codes.h"

#include <cmath>

#include "ir/transform.h"

namespace dynotune::ir {
namespace {

bool is_whole(const Expr& real) {
  if (real->op == Op::constant) return real->real == std::floor(real->real);
  if (real->op == Op::add) return is_whole(real.operand(0)) && is_whole(real.operand(1));
  return real->op == Op::round || (real->op == Op::cast && is_integer(real.operand(0)->type));
}

}  // namespace

Expr nearest_code(const Expr& real, DType type) {
  const auto [low, high] = code_range(type);
  return cast(min(max(unary(Op::round, real), low), high), type);
}

std::optional<Expr> real_behind(const Expr& code) {
  if (code->op != Op::cast || !is_code(code->type)) return std::nullopt;
  const auto [low, high] = code_range(code->type);
  const auto bounds = [](const Expr& expr, Op op, double bound) {
    return expr->op == op && expr->type == DType::f32 && constant_value(expr.operand(1)) == bound;
  };
  const Expr& capped = code.operand(0);
  if (!bounds(capped, Op::min, high) || !bounds(capped.operand(0), Op::max, low)) return {};
  const Expr& whole = capped.operand(0).operand(0);
  if (!is_whole(whole)) return std::nullopt;
  return whole->op == Op::round ? whole.operand(0) : whole;
}

}  // namespace dynotune::ir
