#pragma once

#include <optional>

#include "ir/expr.h"

namespace dynotune::passes {

/// One digit of a position: `position / unit % radix`.
struct Digit {
  std::int64_t unit = 1;
  std::int64_t radix = 1;
  /// What one step of it adds to the address.
  std::int64_t stride = 1;
};

/// How an address depends on one axis: by the digits of the position, counted round from `start`.
struct AxisDigits {
  std::int64_t start = 0;
  /// The lowest first.
  std::vector<Digit> digits;

  /// Nothing unless `address` is such a function of `axis`, plus one of the other axes.
  static std::optional<AxisDigits> of(const ir::Expr& address, const ir::Expr& axis);
};

/// If `address` takes each value below element_count(shape) once, by any mix of reshapes,
/// transposes and rolls of axis_variables(shape): the index at which it is `position`.
std::optional<ir::Index> unshuffled(const ir::Expr& address, const Shape& shape,
                                    const ir::Expr& position);

}  // namespace dynotune::passes
