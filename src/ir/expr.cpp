#include "ir/expr.h"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "ir/index.h"
#include "ir/scalar.h"

namespace dynotune::ir {
namespace {

std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void absorb(ExprId& id, std::uint64_t word) {
  id.low = scramble(id.low + word + 0x9e3779b97f4a7c15);
  id.high = scramble(id.high ^ std::rotl(word, 29)) + id.low;
}

Scalar scalar_of(const Expr& constant) {
  return is_float(constant->type) ? Scalar{.real = constant->real}
                                  : Scalar{.integer = constant->integer};
}

Expr constant_of(DType type, Scalar value) {
  return is_float(type) ? real_constant(type, value.real) : integer_constant(type, value.integer);
}

bool is_number(const Expr& expr, int value) {
  if (expr->op != Op::constant) return false;
  return is_float(expr->type) ? expr->real == value : expr->integer == value;
}

/// A bare C++ literal or an index, which takes the type of what is beside it.
int firmness(const Expr& expr) {
  if (expr->is_index) return 0;
  return expr->op == Op::constant && expr->type == DType::f64 ? 1 : 2;
}

std::pair<Expr, Expr> in_one_type(const Expr& a, const Expr& b) {
  DType type = firmness(a) >= firmness(b) ? a->type : b->type;
  if (a->type != b->type && firmness(a) == 2 && firmness(b) == 2) {
    fail<InputError>("operands have types {} and {}", name_of(a->type), name_of(b->type));
  }
  // An index with a real literal, as in a coordinate rule, is float32 arithmetic.
  if (firmness(a) + firmness(b) == 1) type = DType::f32;
  return {cast(a, type), cast(b, type)};
}

std::optional<Expr> simplify_binary(Op op, const Expr& a, const Expr& b) {
  if (a->type == DType::boolean && (op == Op::bit_and || op == Op::bit_or)) {
    const int neutral = op == Op::bit_and ? 1 : 0;
    if (a->op == Op::constant) return is_number(a, neutral) ? b : a;
    if (b->op == Op::constant) return is_number(b, neutral) ? a : b;
  }
  if ((op == Op::mul || op == Op::div || op == Op::pow) && is_number(b, 1)) return a;
  if ((op == Op::add || op == Op::sub) && is_number(b, 0)) return a;
  if (op == Op::mul && is_number(a, 1)) return b;
  if (op == Op::add && is_number(a, 0)) return b;
  if (op == Op::pow && is_number(b, 2)) return a * a;
  if (op == Op::pow && is_number(b, 3)) return a * a * a;
  return std::nullopt;
}

/// Exporters compare positions as data: `arange(n) >= 0` alone makes a padding mask square.
std::optional<Expr> decided_by_ranges(Op op, const Expr& a, const Expr& b) {
  const auto index_behind = [](const Expr& value) {
    if (value->op == Op::cast && value.operand(0)->is_index) return value.operand(0);
    const bool is_small = value->op == Op::constant && std::in_range<std::int32_t>(value->integer);
    return is_small ? Expr(value->integer) : Expr();
  };
  if (kind_of(op) != OpKind::comparison || a->type != DType::i64) return std::nullopt;
  const Expr left = index_behind(a);
  const Expr right = index_behind(b);
  if (!left.defined() || !right.defined()) return std::nullopt;
  const std::optional<Expr> result = index_binary(op, left, right);
  return result && (*result)->op == Op::constant ? result : std::nullopt;
}

}  // namespace

Expr::Expr(ExprNode node) {
  node.id = {};
  node.free_variables = node.op == Op::variable ? std::uint64_t{1} << node.integer : 0;
  node.reduce_depth = 0;
  node.has_load = node.op == Op::load;
  node.has_extent = node.op == Op::extent;
  absorb(node.id, static_cast<std::uint64_t>(node.op) << 16 |
                      static_cast<std::uint64_t>(node.type) << 8 | (node.is_index ? 1 : 0));
  absorb(node.id, node.integer);
  absorb(node.id, std::bit_cast<std::uint64_t>(node.real));
  absorb(node.id, node.range.low);
  absorb(node.id, node.range.high);
  for (const std::int64_t coefficient : node.coefficients) absorb(node.id, coefficient);
  for (const Expr& operand : node.operands) {
    absorb(node.id, operand->id.high);
    absorb(node.id, operand->id.low);
    node.free_variables |= operand->free_variables;
    node.reduce_depth = std::max(node.reduce_depth, operand->reduce_depth);
    node.has_load |= operand->has_load;
    node.has_extent |= operand->has_extent;
  }
  if (node.op == Op::reduce) {
    node.free_variables &= ~node.operands[0]->free_variables;
    ++node.reduce_depth;
  }
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Expr::Expr(double value) : Expr(real_constant(DType::f64, value)) {}

Expr Expr::index_constant(std::int64_t value) {
  return Expr(ExprNode{.is_index = true, .integer = value, .range = {value, value}});
}

Expr variable(int number, std::int64_t extent) {
  if (extent <= 1) return 0;
  return Expr(
      ExprNode{.op = Op::variable, .is_index = true, .integer = number, .range = {0, extent - 1}});
}

Expr extent(int slot, Range range, int source) {
  if (range.low == range.high) return range.low;
  return Expr(ExprNode{.op = Op::extent,
                       .is_index = true,
                       .integer = source,
                       .coefficients = {slot},
                       .range = range});
}

Index axis_variables(const Shape& shape) {
  // Schedules add a few variables of their own.
  constexpr int kMostAxes = 16;
  if (std::ssize(shape) > kMostAxes) {
    fail<InputError>("shape {} has more than {} axes", to_string(shape), kMostAxes);
  }
  Index index;
  for (const std::int64_t size : shape) index.push_back(variable(std::ssize(index), size));
  return index;
}

DType arithmetic_type(DType type) {
  return is_float(type) && type != DType::f64 ? DType::f32 : type;
}

Expr real_constant(DType type, double value) {
  if (!is_float(type)) return constant_of(type, convert({.real = value}, DType::f64, type));
  return Expr(ExprNode{.type = arithmetic_type(type), .real = round_to(type, value)});
}

Expr integer_constant(DType type, std::int64_t value) {
  if (is_float(type)) return real_constant(type, static_cast<double>(value));
  return Expr(ExprNode{.type = type, .integer = wrap_to(type, value)});
}

Expr load(int source, DType stored, Index index) {
  for (const Expr& position : index) {
    ensure(position->is_index, "an index; to_index() makes one from data");
  }
  return Expr(ExprNode{.op = Op::load,
                       .type = arithmetic_type(stored),
                       .operands = std::move(index),
                       .integer = source});
}

Expr cast(const Expr& value, DType type) {
  if (value->op == Op::constant) {
    return constant_of(type, convert(scalar_of(value), value->type, type));
  }
  if (arithmetic_type(type) != type) {
    return Expr(ExprNode{.op = Op::narrow,
                         .type = DType::f32,
                         .operands = {cast(value, DType::f32)},
                         .integer = static_cast<std::int64_t>(type)});
  }
  if (value->type == type && !value->is_index) return value;
  return Expr(ExprNode{.op = Op::cast, .type = type, .operands = {value}});
}

Expr to_index(const Expr& value, Range range) {
  if (value->is_index) return min(max(value, range.low), range.high);
  if (range.low >= range.high) return range.low;
  if (value->op == Op::cast && value->type == DType::i64 && value.operand(0)->is_index) {
    return to_index(value.operand(0), range);
  }
  const Expr wide = cast(value, DType::i64);
  if (wide->op == Op::constant) return std::clamp(wide->integer, range.low, range.high);
  return Expr(ExprNode{.op = Op::to_index, .is_index = true, .operands = {wide}, .range = range});
}

Expr unary(Op op, const Expr& value) {
  if (value->is_index) {
    if (op == Op::neg) return value * -1;
    if (op == Op::abs) return max(value, -value);
    return unary(op, cast(value, DType::i64));
  }
  if (!is_float(value->type) && kind_of(op) == OpKind::rounding) return value;
  // Trying the operation refuses a type that it does not take.
  const Scalar tried = apply(op, value->type, scalar_of(value), {});
  if (value->op == Op::constant) return constant_of(value->type, tried);
  if (op == Op::bit_not && value->op == op) return value.operand(0);
  return Expr(ExprNode{.op = op, .type = value->type, .operands = {value}});
}

Expr binary(Op op, const Expr& left, const Expr& right) {
  if (left->is_index && right->is_index) {
    if (auto result = index_binary(op, left, right)) return *result;
  }
  const auto [a, b] = in_one_type(left, right);
  const DType type = kind_of(op) == OpKind::comparison ? DType::boolean : a->type;
  const Scalar tried = apply(op, a->type, scalar_of(a), scalar_of(b));
  if (a->op == Op::constant && b->op == Op::constant) return constant_of(type, tried);
  if (auto decided = decided_by_ranges(op, a, b)) return *decided;
  if (auto simpler = simplify_binary(op, a, b)) return *simpler;
  return Expr(ExprNode{.op = op, .type = type, .operands = {a, b}});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  ensure(condition->type == DType::boolean, "a boolean condition");
  const bool is_index = if_true->is_index && if_false->is_index;
  const auto [a, b] = is_index ? std::pair(if_true, if_false) : in_one_type(if_true, if_false);
  if (condition->op == Op::constant) return condition->integer != 0 ? a : b;
  if (a.same_as(b)) return a;
  return Expr(ExprNode{
      .op = Op::select,
      .type = a->type,
      .is_index = is_index,
      .operands = {condition, a, b},
      .range = {std::min(a->range.low, b->range.low), std::max(a->range.high, b->range.high)}});
}

Expr identity_of(Op op, DType type) {
  if (op == Op::add || op == Op::bit_or) return integer_constant(type, 0);
  if (op == Op::mul) return integer_constant(type, 1);
  if (op == Op::bit_and) return integer_constant(type, -1);
  ensure(op == Op::min || op == Op::max, "an operation that can reduce");
  if (is_float(type)) return real_constant(type, op == Op::min ? INFINITY : -INFINITY);
  if (type == DType::boolean || is_unsigned(type)) {
    return integer_constant(type, op == Op::min ? -1 : 0);
  }
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(type));
  return integer_constant(type, op == Op::min ? most : -most - 1);
}

Expr across_threads(Op op, const Expr& partial) {
  return Expr(ExprNode{.op = Op::across_threads,
                       .type = partial->type,
                       .operands = {partial},
                       .integer = static_cast<std::int64_t>(op)});
}

}  // namespace dynotune::ir
