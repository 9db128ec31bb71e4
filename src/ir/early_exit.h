#pragma once

#include <optional>

#include "ir/kernel.h"

// Loops that data lets end early.
namespace dynotune::ir {

/// The tests of a kernel's condition that, once one fails at a step, fail at all later ones. Such a
/// step stores nothing, so the next finds the buffer as it was.
Expr can_still_store(const Kernel& kernel);

/// As reduce(), over only the first `count` terms. `count` is an int32 that is read at run time.
Expr reduce_first(Op op, std::int64_t extent, const Expr& count,
                  const std::function<Expr(const Expr&)>& body);
/// The `count` of a reduce_first(). A loop over more of its terms gives the same.
std::optional<Expr> terms_in_use(const Expr& reduction);

}  // namespace dynotune::ir
