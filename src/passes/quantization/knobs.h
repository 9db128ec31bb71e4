#pragma once

#include "route/knob.h"

namespace dynotune::passes {

/// The least range that a scale is taken from, so that none is zero.
inline constexpr double kTiniest = 1e-20;

/// A choice of how one site rounds. It changes the error, and hardly the time.
inline KnobFacts rounding_knob(std::string name, std::vector<std::string> values,
                               std::string help) {
  return {.name = std::move(name),
          .values = std::move(values),
          .help = std::move(help),
          .changes_numerics = true,
          .per_site = true,
          .gain = 0,
          .rebuild = Rebuild::retime};
}

}  // namespace dynotune::passes
