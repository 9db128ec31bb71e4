#pragma once

#include "cuda/cost_fit/sample_layers.h"

namespace dynotune::cuda {

/// How well some constants rank the tilings that were timed.
struct Ranking {
  /// How much slower a layer's likeliest tiling is than its fastest: the geometric mean over the
  /// layers, and the worst.
  double regret = 0;
  double worst_regret = 0;
  /// The root mean square of the logarithm of an estimate over its timing.
  double error = 0;
};

struct CostFit {
  /// The built-in ones, if the fitted ones ranked worse.
  GpuCosts costs;
  bool is_better = false;
  int layers = 0;
  int timings = 0;
  Ranking before;
  /// Each layer is judged by constants that were fitted without it.
  Ranking after;
};

/// Needs no GPU. Timings of tactics that `gpu` is not offered are ignored. Throws InputError if too
/// few are left.
CostFit fit_costs(const LayerTimings& timings, GpuInfo gpu);

}  // namespace dynotune::cuda
