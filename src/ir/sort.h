#pragma once

#include "ir/kernel.h"
#include "ir/transform.h"

// A sort means that each element goes to its rank. Written so it compares all pairs, so whoever
// runs a kernel looks for that form with Sort::of(), and sorts instead.
namespace dynotune::ir {

/// Whether `a` sorts strictly before `b`, with NaN as the largest value.
Expr precedes(const Expr& a, const Expr& b, bool is_descending = false);
/// What sorts after every element, or ties with the last.
Expr last_in_order(DType type, bool is_descending);

/// How many keys of its row a stable sort puts before `key`, which is over the variable `position`.
Expr rank_in_row(const Expr& key, const Expr& position, bool is_descending);

/// A kernel over [rows, size] that stores each element's position at its rank, if that is below
/// `count`.
struct Sort {
  std::int64_t rows = 0;
  std::int64_t size = 0;
  std::int64_t count = 0;
  /// Over axis_variables({rows, size}): a float32, a float64, an int64 or a uint64.
  Expr key;
  bool is_descending = false;
  /// The addresses of [rows, count] in the kernel's buffer, which is of int32.
  Strided places;

  static std::optional<Sort> of(const Kernel& kernel);
};

}  // namespace dynotune::ir
