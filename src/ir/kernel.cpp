#include "ir/kernel.h"

#include "ir/transform.h"

namespace dynotune::ir {

Expr Kernel::SecondStore::of(const Expr& first) const {
  return replace_loads(value, [&](const Expr& load) { return cast(first, load->type); });
}

}  // namespace dynotune::ir
