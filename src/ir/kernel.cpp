#include "ir/kernel.h"

#include "ir/heavy/kind.h"
#include "ir/transform.h"

namespace dynotune::ir {

std::vector<Store> Kernel::stores() const {
  std::vector<Store> all{{buffer, address, value, condition}};
  for (Store store : further_stores) {
    store.value = replace_loads(store.value, [&](const Expr& load) {
      return is_accumulator(load) && !is_neighbour(load) ? cast(value, load->type) : load;
    });
    all.push_back(std::move(store));
  }
  return all;
}

}  // namespace dynotune::ir
