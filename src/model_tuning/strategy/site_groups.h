#pragma once

#include "model_tuning/survey.h"
#include "search/space.h"

namespace dynotune::model_tuning {

/// One structural knob at the sites that have the same work and the same values to choose from.
struct SiteGroup {
  const Knob* knob = nullptr;
  std::vector<size_t> parameters;
  /// Of the time of all timed steps.
  double share = 0;
};

/// For the knobs that have a Knob::site_gain.
std::vector<SiteGroup> site_groups(const Space& space, const Survey& survey);

}  // namespace dynotune::model_tuning
