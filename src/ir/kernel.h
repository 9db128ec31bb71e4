#pragma once

#include <vector>

#include "ir/expr.h"

namespace dynotune::ir {

/// `buffer[address] = value` if `condition` holds.
struct Store {
  int buffer = 0;
  Expr address;
  Expr value;
  Expr condition = integer_constant(DType::boolean, 1);
};

/// A loop nest over flat buffers: at every point of `domain`, in parallel, and for each step in
/// order, it makes its stores. The expressions are over axis_variables(domain), the step is the
/// next variable, and a load has one index, its address.
struct Kernel {
  Shape domain;
  std::int64_t steps = 1;
  // The store of its result, which schedules are chosen for.
  int buffer = 0;
  Expr address;
  Expr value;
  /// Of a heavy operation's epilogue, only tests of position: tiles where size tests fail can be
  /// skipped.
  Expr condition = integer_constant(DType::boolean, 1);
  /// For a back end that says it can. In these `load(kAccumulator, ...)`, with no index, is
  /// `value`. None may read a buffer that the kernel writes, or have a reduction of its own.
  std::vector<Store> further_stores;

  /// The result's, then the further ones with `value` put in.
  std::vector<Store> stores() const;
  Expr step() const { return variable(static_cast<int>(domain.size()), steps); }
};

}  // namespace dynotune::ir
