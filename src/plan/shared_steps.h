#pragma once

#include "plan/plan.h"

namespace dynotune {

/// Drops each generated step that only makes again what an earlier one made, such as every layer's
/// table of the same mask. The buffers from `first_own` on are those that tactics added.
void share_equal_steps(Plan& plan, size_t first_own);

}  // namespace dynotune
