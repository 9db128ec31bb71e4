#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"
#include "ir/op.h"

// The kernel IR: immutable scalar expressions, simplified as they are built.
//
// An expression is data or an index. Data has a DType, and its integers wrap. The narrow floats
// are storage types only: they load as float32, which is what arithmetic on them uses. An index is
// an exact integer with a known range, kept in a normal form so that views compose into plain
// strides. Used as data, an index is an int64.
namespace dynotune::ir {

/// A structural fingerprint: expressions are equal exactly when theirs are.
struct ExprId {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  auto operator<=>(const ExprId&) const = default;
};

/// Both ends included.
struct Range {
  std::int64_t low = 0;
  std::int64_t high = 0;
  bool within(std::int64_t from, std::int64_t to) const { return low >= from && high <= to; }
};

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  /// An index constant. Beside data it takes the data's type: `x * 2`.
  template <std::integral T>
  Expr(T value) : Expr(index_constant(value)) {}
  /// A float64 constant that takes the type of the data beside it: `x * 0.5`.
  Expr(double value);
  explicit Expr(ExprNode node);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  bool defined() const { return node_ != nullptr; }
  const Expr& operand(size_t position) const;
  bool same_as(const Expr& other) const;
  bool depends_on(const Expr& variable) const;

 private:
  static Expr index_constant(std::int64_t value);
  std::shared_ptr<const ExprNode> node_;
};

using Index = std::vector<Expr>;
/// Gives an expression as text.
using Speller = std::function<std::string(const Expr&)>;

struct ExprNode {
  Op op = Op::constant;
  DType type = DType::i64;
  bool is_index = false;
  std::vector<Expr> operands;
  /// constant: its value. variable: its number. load, extent: its source.
  /// affine: the offset. floor_div, floor_mod: the divisor. reduce, across_threads: the Op. narrow:
  /// the DType.
  std::int64_t integer = 0;
  double real = 0;
  std::vector<std::int64_t> coefficients;  ///< affine: one per operand. extent: its slot
  Range range;                             ///< of an index

  // Derived from the above.
  ExprId id;
  std::uint64_t free_variables = 0;  ///< a bit per variable number
  int reduce_depth = 0;
  bool has_load = false;
  bool has_extent = false;
};

/// Variables 0 to kMaxRank - 1 are free for callers; higher numbers belong to reductions.
inline constexpr int kMaxRank = 24;

/// An index from 0 to extent - 1.
Expr variable(int number, std::int64_t extent);
/// Variable k for axis k; an axis of size 1 gets the constant 0.
Index axis_variables(const Shape& shape);

/// A true size, which stays the same all through a run. It is no load, so it keeps an address
/// regular. In a region it is entry `slot` of buffer `source`; before that, the source is 0.
Expr extent(int slot, Range range, int source = 0);
inline int slot_of(const Expr& extent) { return static_cast<int>(extent->coefficients[0]); }

Expr real_constant(DType type, double value);
Expr integer_constant(DType type, std::int64_t value);

/// float32 for the narrow floats, else the type itself.
DType arithmetic_type(DType type);

/// Element `index` of `source`. Out of bounds it gives some value and never faults, so padding
/// is `select(inside, load(...), 0)`.
Expr load(int source, DType stored, Index index);

/// Float to integer truncates, and to boolean is `!= 0`. To a narrow float it rounds.
Expr cast(const Expr& value, DType type);
/// An integer read at run time, clamped into `range`, for use as an index.
Expr to_index(const Expr& value, Range range);

/// `round` goes to the nearest even; `bit_not` of a boolean is its negation.
Expr unary(Op op, const Expr& value);
/// Integer `div` and `rem` truncate, and give 0 for a zero divisor; float `rem` is fmod. `min`
/// and `max` pass NaN on. `pow` is for floats. Shifts by the width or more give 0.
Expr binary(Op op, const Expr& left, const Expr& right);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

/// Of an index by a positive constant, rounding toward minus infinity.
Expr floor_div(const Expr& index, std::int64_t divisor);
Expr floor_mod(const Expr& index, std::int64_t divisor);

/// Combines `body` over all of `extents`, in any order, with add, mul, min, max, bit_and or bit_or.
Expr reduce(Op op, const Shape& extents, const std::function<Expr(const Index&)>& body);
Expr reduce(Op op, std::int64_t extent, const std::function<Expr(const Expr&)>& body);
/// What a reduction over nothing gives.
Expr identity_of(Op op, DType type);
/// Combines the values of the threads that share a reduction. Only schedules make these.
Expr across_threads(Op op, const Expr& partial);

/// Row-major position of `index` in `shape`, and back.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(const Expr& position, const Shape& shape);
Expr dot(const Index& index, const Shape& strides);

inline Expr operator+(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(Op::sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(Op::mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return binary(Op::div, a, b); }
inline Expr operator-(const Expr& a) { return unary(Op::neg, a); }
inline Expr operator<(const Expr& a, const Expr& b) { return binary(Op::less, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return binary(Op::less, b, a); }
inline Expr operator<=(const Expr& a, const Expr& b) { return binary(Op::less_equal, a, b); }
inline Expr operator>=(const Expr& a, const Expr& b) { return binary(Op::less_equal, b, a); }
inline Expr operator&&(const Expr& a, const Expr& b) { return binary(Op::bit_and, a, b); }
inline Expr operator||(const Expr& a, const Expr& b) { return binary(Op::bit_or, a, b); }
inline Expr operator!(const Expr& a) { return unary(Op::bit_not, a); }
inline Expr equal(const Expr& a, const Expr& b) { return binary(Op::equal, a, b); }
inline Expr min(const Expr& a, const Expr& b) { return binary(Op::min, a, b); }
inline Expr max(const Expr& a, const Expr& b) { return binary(Op::max, a, b); }
inline Expr is_nan(const Expr& a) { return !equal(a, a); }
inline Expr in_range(const Expr& index, const Expr& size) { return index >= 0 && index < size; }

inline const Expr& Expr::operand(size_t position) const { return node_->operands[position]; }
inline bool Expr::same_as(const Expr& other) const { return node_->id == other->id; }
inline bool Expr::depends_on(const Expr& variable) const {
  return (node_->free_variables & variable->free_variables) != 0;
}

}  // namespace dynotune::ir

template <>
struct std::hash<dynotune::ir::ExprId> {
  size_t operator()(const dynotune::ir::ExprId& id) const noexcept { return id.low; }
};
