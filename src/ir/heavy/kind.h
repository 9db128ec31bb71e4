#pragma once

#include "ir/expr.h"

namespace dynotune::ir {

using OperandShapes = std::vector<Shape>;
/// Gives element `index` of operand `position`.
using OperandReader = std::function<Expr(int position, const Index& index)>;

/// The load source that stands for a heavy operation's result at the current point: a float32, or
/// an int32 for a product of codes. With an index it is a neighbour: the result in that column,
/// which is axis 1. A neighbour lies in the point's own aligned group of two or four columns.
inline constexpr int kAccumulator = -1;

inline bool is_accumulator(const Expr& expr) {
  return expr->op == Op::load && expr->integer == kAccumulator;
}
inline bool is_neighbour(const Expr& expr) {
  return is_accumulator(expr) && !expr->operands.empty();
}
bool reads_accumulator(const Expr& expr);
bool reads_neighbours(const Expr& expr);

/// All that the compiler must know of a heavy operation, whichever back end runs it.
template <class Kind>
concept HeavyKind = requires(Kind& changed, const Kind& kind, const OperandShapes& shapes,
                             const OperandReader& read, const Speller& spell) {
  { Kind::kName } -> std::convertible_to<std::string_view>;
  { Kind::kOperands } -> std::convertible_to<size_t>;
  // Throws InputError for operands that do not fit each other.
  { kind.result_shape(shapes) } -> std::same_as<Shape>;
  // Its meaning, over axis_variables(result_shape): what the evaluator and the plain tactics run.
  { kind.element(shapes, read) } -> std::same_as<Expr>;
  { kind.flops(shapes) } -> std::same_as<double>;
  // Every field, as text. Regions are told apart by it, so take the fields by a structured
  // binding, which stops compiling when one is added.
  { kind.fields(spell) } -> std::same_as<std::string>;
  // The fields that are expressions, for passes to rewrite.
  { changed.expressions() } -> std::same_as<std::vector<Expr*>>;
};

}  // namespace dynotune::ir
