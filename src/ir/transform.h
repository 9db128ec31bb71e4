#pragma once

#include <optional>
#include <unordered_map>

#include "ir/expr.h"

namespace dynotune::ir {

/// Calls `visitor` once on each distinct part of `roots`, operands first.
void visit(const std::vector<Expr>& roots, const std::function<void(const Expr&)>& visitor);

/// The distinct loads of `roots`, in a fixed order.
std::vector<Expr> loads_in(const std::vector<Expr>& roots);

/// Rebuilds `expr` from the leaves up, simplifying. `rule` sees each rebuilt part and returns it
/// or its replacement.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);

/// As rewrite, for loads alone.
Expr replace_loads(const Expr& expr, const std::function<Expr(const Expr& load)>& rule);

/// Puts `values[k]` for variable k, all at once. Undefined entries leave their variable alone.
Expr substitute(const Expr& expr, const Index& values);
Expr substitute(const Expr& expr, const Expr& variable, const Expr& value);

/// `like`'s operation on other operands.
Expr with_operands(const Expr& like, std::vector<Expr> operands);

/// A reduction's parts.
inline Op combiner_of(const Expr& reduction) { return static_cast<Op>(reduction->integer); }
inline std::int64_t extent_of(const Expr& reduction) {
  return reduction.operand(0)->range.high + 1;
}
inline Expr term_of(const Expr& reduction, const Expr& position) {
  return substitute(reduction.operand(1), reduction.operand(0), position);
}

/// How many of its distinct parts are functions, such as exp or tanh.
int functions_in(const Expr& expr);

/// `reduction`, which is over axis_variables(domain), as the total of so many `pieces` of `length`
/// terms. `store` gets the pieces' results, with the piece as one more axis, and returns their
/// load.
Expr in_two_passes(const Expr& reduction, Shape domain, std::int64_t pieces, std::int64_t length,
                   const std::function<Expr(const Shape&, const Expr&)>& store);

/// The largest parts of a reduction's term that stay the same all through its loop.
std::vector<Expr> invariants_of(const Expr& reduction);
/// The largest parts of `expr` that do not depend on `variable`.
std::vector<Expr> invariants_of(const Expr& expr, const Expr& variable);

/// `index` as offset + dot(axis_variables(shape), strides), if it is that.
struct Strided {
  std::int64_t offset = 0;
  Shape strides;
};
std::optional<Strided> as_strided(const Expr& index, const Shape& shape);

/// The value of a constant of any type.
std::optional<double> constant_value(const Expr& expr);

/// The largest power of two, at most `limit`, that surely divides `index`.
std::int64_t alignment_of(const Expr& index, std::int64_t limit);

}  // namespace dynotune::ir
