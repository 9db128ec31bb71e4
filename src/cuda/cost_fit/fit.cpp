// A coordinate search over the logarithms of the constants, since the models have kinks.
#include "cuda/cost_fit/fit.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"

namespace dynotune::cuda {
namespace {

constexpr size_t kFitFolds = 4;

struct Observation {
  CostModel model;
  double microseconds = 0;
  /// Slow tilings need not be estimated well, so long as they look slow.
  double weight = 1;
};

/// Of one layer, the fastest first.
using Observations = std::vector<Observation>;

std::vector<Observations> observe(const LayerTimings& timings, const GpuInfo& gpu) {
  std::vector<Observations> layers;
  for (const SampleLayer& layer : sample_layers(gpu)) {
    const auto timed = timings.find(layer.name);
    if (timed == timings.end()) continue;
    Observations seen;
    for (EstimatedTactic& each : layer.candidates(gpu)) {
      const auto timing = timed->second.find(each.tactic.name);
      if (timing == timed->second.end() || !(timing->second > 0)) continue;
      if (!each.model) each.model = [fixed = each.microseconds](const GpuCosts&) { return fixed; };
      seen.push_back({std::move(each.model), timing->second});
    }
    if (seen.size() < 2) continue;
    std::ranges::stable_sort(seen, {}, &Observation::microseconds);
    double total = 0;
    for (Observation& each : seen)
      total += each.weight = std::pow(seen[0].microseconds / each.microseconds, 2);
    for (Observation& each : seen) each.weight /= total;
    layers.push_back(std::move(seen));
  }
  return layers;
}

/// An error that all tilings of a layer share changes no choice, so it counts for little.
double misfit(const Observations& layer, const GpuCosts& costs) {
  constexpr double kSharedErrorWeight = 0.3;
  // Beyond this a tiling has a trouble that the model lacks, such as spills, and counts for less.
  constexpr double kUsualError = 0.15;
  double mean = 0;
  double squares = 0;
  for (const Observation& each : layer) {
    const double error =
        kUsualError * std::asinh(std::log(each.model(costs) / each.microseconds) / kUsualError);
    mean += each.weight * error;
    squares += each.weight * error * error;
  }
  return squares - (1 - kSharedErrorWeight) * mean * mean;
}

/// Fits to all layers but those of fold `left_out`.
GpuCosts fitted_without(size_t left_out, const std::vector<Observations>& layers,
                        const GpuCosts& start) {
  // Holds the constants that the timings say little about.
  constexpr double kPullToStart = 2e-3;
  constexpr int kMostSweeps = 12;
  const auto loss = [&](const GpuCosts& costs) {
    double sum = 0;
    for (size_t k = 0; k < layers.size(); ++k)
      sum += k % kFitFolds == left_out ? 0 : misfit(layers[k], costs);
    for (const CostConstant& each : cost_constants())
      sum += kPullToStart * std::pow(std::log(costs.*each.member / start.*each.member), 2);
    return sum;
  };
  GpuCosts best = start;
  double least = loss(best);
  const auto improves = [&](const CostConstant& constant, double factor) {
    GpuCosts trial = best;
    trial.*constant.member *= factor;
    const double value = loss(trial);
    if (!(value < least)) return false;
    best = trial;
    least = value;
    return true;
  };
  for (const double factor : {1.4, 1.15, 1.05, 1.015}) {
    bool has_moved = true;
    for (int sweep = 0; has_moved && sweep < kMostSweeps; ++sweep) {
      has_moved = false;
      for (const CostConstant& each : cost_constants())
        has_moved |= each.is_fitted && (improves(each, factor) || improves(each, 1 / factor));
    }
  }
  return best;
}

/// Layer k is judged by `costs[k % costs.size()]`.
Ranking ranking_of(const std::vector<Observations>& layers, std::span<const GpuCosts> costs) {
  Ranking ranking;
  for (size_t k = 0; k < layers.size(); ++k) {
    const auto estimate = [&](const Observation& each) {
      return each.model(costs[k % costs.size()]);
    };
    const double ratio =
        std::ranges::min_element(layers[k], {}, estimate)->microseconds / layers[k][0].microseconds;
    ranking.regret += std::log(ratio) / layers.size();
    ranking.worst_regret = std::max(ranking.worst_regret, ratio - 1);
    for (const Observation& each : layers[k])
      ranking.error += std::pow(std::log(estimate(each) / each.microseconds), 2) / layers[k].size();
  }
  ranking.regret = std::expm1(ranking.regret);
  ranking.error = std::sqrt(ranking.error / layers.size());
  return ranking;
}

}  // namespace

CostFit fit_costs(const LayerTimings& timings, GpuInfo gpu) {
  gpu.fitted_costs = nullptr;
  const GpuCosts built_in = costs_of(gpu);
  const std::vector<Observations> layers = observe(timings, gpu);
  if (layers.size() < 2 * kFitFolds) {
    fail<InputError>(
        "a fit needs two or more timed tilings of each of {} layers, and has them of {}",
        2 * kFitFolds, layers.size());
  }
  // The last leaves nothing out.
  std::vector<GpuCosts> fits(kFitFolds + 1);
  parallel_for(fits.size(),
               [&](size_t fold) { fits[fold] = fitted_without(fold, layers, built_in); });
  CostFit fit{.layers = static_cast<int>(layers.size()),
              .before = ranking_of(layers, {&built_in, 1}),
              .after = ranking_of(layers, std::span(fits).first(kFitFolds))};
  for (const Observations& layer : layers) fit.timings += static_cast<int>(layer.size());
  fit.is_better = fit.after.regret <= fit.before.regret;
  fit.costs = fit.is_better ? fits.back() : built_in;
  return fit;
}

}  // namespace dynotune::cuda
