#pragma once

#include "model_tuning/strategy/history.h"

namespace dynotune::model_tuning {

struct PrecisionSearch {
  /// To try before it can go on; none once it is over.
  std::vector<Point> wanted;
  std::vector<std::string> overflow_sites;
  /// By the narrow precision, then by site: the relative L2 error that it adds there.
  std::map<std::string, std::map<std::string, double>> sensitivity;
};

/// Starts from fp16. Where that is too coarse or overflows, it widens as little as it must; where
/// it leaves room under the limit, it quantises sites: to int8 and then fp8, or in a decoder its
/// weights to four and then eight bits. `error_bound` is as in MixFamily.
PrecisionSearch find_precision(const History& history, double error_bound);

}  // namespace dynotune::model_tuning
