#pragma once

#include "base/tensor.h"
#include "passes/calibration.h"

namespace dynotune {

/// Gathers what the runs of a calibration show of one site, in memory that does not grow with them.
class ActivationRecord {
 public:
  /// Returns whether all of `tensor` is finite.
  bool add(Observed what, const Tensor& tensor);
  SiteStatistics statistics() const;

 private:
  using Range = std::array<double, 2>;

  std::vector<std::int8_t> factors() const;
  Range by_percentile(const Range& whole) const;
  Range of_least_error(const Range& whole) const;
  double squared_error(const Range& range) const;

  std::map<Observed, std::vector<double>> channels_;
  /// How many of the sampled elements round to each bfloat16.
  std::map<double, double> histogram_;
  double rows_ = 0;
};

}  // namespace dynotune
