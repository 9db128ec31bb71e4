#include <gmock/gmock.h>

#include <random>

#include "cuda/cost_fit/fit.h"
#include "device/cost_file.h"
#include "tensor_core/cases.h"

namespace dynotune::testing {
namespace {

using cuda::GpuCosts;

/// What a card with `truth` would measure, give or take a percent.
cuda::LayerTimings simulated_timings(const cuda::GpuInfo& gpu, const GpuCosts& truth) {
  std::minstd_rand random(1);
  std::uniform_real_distribution<double> noise(0.99, 1.01);
  cuda::LayerTimings timings;
  for (const cuda::SampleLayer& layer : cuda::sample_layers(gpu)) {
    const std::vector<cuda::EstimatedTactic> candidates = layer.candidates(gpu);
    const std::vector<Tactic> timed = cuda::tilings_to_time(candidates, 16);
    EXPECT_GE(timed.size(), 4) << layer.name;
    EXPECT_FALSE(timings.contains(layer.name)) << layer.name;
    for (const cuda::EstimatedTactic& each : candidates) {
      if (std::ranges::count(timed, each.tactic.name, &Tactic::name) > 0)
        timings[layer.name][each.tactic.name] = each.model(truth) * noise(random);
    }
  }
  return timings;
}

TEST(CostFit, LearnsACardThatIsUnlikeItsProfile) {
  const cuda::GpuInfo gpu = gpu_with(89, 60);
  GpuCosts truth = cuda::costs_of(gpu);
  truth.mma_half_cycles /= 3;
  truth.mma_copy_cycles *= 2;
  truth.split_launch *= 3;
  truth.direct_latency_factor /= 2;
  const cuda::CostFit fit = cuda::fit_costs(simulated_timings(gpu, truth), gpu);
  EXPECT_TRUE(fit.is_better);
  EXPECT_GT(fit.before.regret, 0.04);
  EXPECT_LT(fit.after.regret, 0.015);
  EXPECT_LT(fit.after.error, fit.before.error / 4);
  EXPECT_NEAR(fit.costs.mma_half_cycles / truth.mma_half_cycles, 1, 0.1);
}

TEST(CostFit, ACardTakesOnlyItsOwnCostsFromTheCache) {
  cuda::GpuInfo gpu = gpu_with(86, 28);
  gpu.name = "a card of this test";
  const fs::path file = cuda::cached_costs_path(gpu);
  Json document = cuda::costs_to_json(gpu);
  document["constants"]["mma_launch"] = 17;
  write_file(file, to_text(document));
  EXPECT_EQ(cuda::costs_of(cuda::with_cached_costs(gpu)).mma_launch, 17);
  EXPECT_TRUE(cuda::with_cached_costs(gpu).has_fitted_costs());
  cuda::GpuInfo other = gpu;
  other.name = "another card";
  EXPECT_FALSE(cuda::with_cached_costs(other).has_fitted_costs());
  write_file(file, "{");
  EXPECT_FALSE(cuda::with_cached_costs(gpu).has_fitted_costs());
  fs::remove(file);
}

}  // namespace
}  // namespace dynotune::testing
