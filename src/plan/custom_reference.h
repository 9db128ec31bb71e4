#pragma once

#include "plan/backend.h"

namespace dynotune {

/// Runs a custom region's reference, each part by its likeliest tactic. Both outlive the result.
Tactic reference_tactic(const Region& region, Backend& backend);

}  // namespace dynotune
