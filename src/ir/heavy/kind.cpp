#include "ir/heavy/kind.h"

#include <algorithm>

#include "ir/transform.h"

namespace dynotune::ir {

bool reads_accumulator(const Expr& expr) {
  return std::ranges::any_of(loads_in({expr}), is_accumulator);
}

bool reads_neighbours(const Expr& expr) {
  return std::ranges::any_of(loads_in({expr}), is_neighbour);
}

}  // namespace dynotune::ir
