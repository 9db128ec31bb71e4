#pragma once

#include "model_tuning/strategy/history.h"

namespace dynotune::model_tuning {

/// Routes that differ from `base` in which sites take a safe precision, and which a bolder one.
struct MixFamily {
  Point base;
  /// Values of a site, one of them kUnset.
  std::string safe;
  std::string bold;
  /// The limit as a relative L2 error; infinite if it is of another kind.
  double error_bound = 0;
  /// A bold site may lose more to converting its input than it gains.
  bool may_lose = false;
};

struct MixSearch {
  /// To try before it can go on; none once it is over.
  std::vector<Point> wanted;
  /// The relative L2 error that each site is estimated to add when bold.
  std::map<std::string, double> sensitivity;
  /// Once it is over: the best mix that was tried.
  Point best;
};

/// Finds the fastest mix inside the limits. Independent rounding errors add in their squares, so
/// a few probes of many sites each give an estimate for every site; sites then go bold in order of
/// time saved per error added, and each mix that is tried corrects the estimates.
MixSearch find_mix(const History& history, const MixFamily& family);

/// With every site bold that can be.
Point boldest_mix(const History& history, const MixFamily& family);

}  // namespace dynotune::model_tuning
