#pragma once

#include <optional>
#include <string>

#include "ir/expr.h"

namespace dynotune::ir {

/// A loop nest over flat buffers: at every point of `domain`, in parallel, and for each step in
/// order, `buffer[address] = value` if `condition` holds. The expressions are over
/// axis_variables(domain), the step is the next variable, and a load has one index, its address.
struct Kernel {
  Shape domain;
  std::int64_t steps = 1;
  int buffer = 0;
  Expr address;
  Expr value;
  Expr condition = integer_constant(DType::boolean, 1);

  /// One more buffer to write at the same address, for a back end that says it can. Its value is a
  /// function of the first alone, which `load(kAccumulator, ...)` stands for.
  struct SecondStore {
    int buffer = 0;
    Expr value;

    Expr of(const Expr& first) const;
  };
  std::optional<SecondStore> second;

  Expr step() const { return variable(static_cast<int>(domain.size()), steps); }
};

}  // namespace dynotune::ir
