#pragma once

#include "plan/fragment.h"

namespace dynotune::testing {

using Code = std::map<std::string, SharedBytes>;

Code compile_all(const std::vector<Fragment>& fragments, Backend& backend);

/// Returns the buffer `shown`. Each buffer is an allocation of its own, so that a memory checker
/// sees its ends.
Tensor run_fragment(const Region& region, const Fragment& fragment, const Code& code,
                    const std::vector<Tensor>& contents, Backend& backend, int shown = 0);

}  // namespace dynotune::testing
