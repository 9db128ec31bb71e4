#pragma once

#include "cuda/tensor_core/estimated_tactic.h"
#include "plan/fragment.h"
#include "region/sample_regions.h"

namespace dynotune::testing {

using samples::AttentionCase;
using samples::BatchedMatMulCase;
using samples::ConvCase;
using samples::Finish;
using samples::MatMulCase;

struct KernelCase {
  std::string name;
  Region region;
  /// With few, a small product too gives each block many tiles.
  int multiprocessors = 132;
  std::string route;
  double tolerance = 1e-3;
};

/// Odd sizes, tails and misaligned views of every kind of region.
std::vector<KernelCase> kernel_cases();

cuda::GpuInfo gpu_with(int capability, int multiprocessors = 132);

/// Up to `count` candidates that between them use as many features as they can.
std::vector<Tactic> varied_tactics(std::vector<cuda::EstimatedTactic> candidates, size_t count);

/// One for each buffer. The result's is NaN, if it is a float.
std::vector<Tensor> random_contents(const Region& region);
/// The evaluator's result for random_contents().
Tensor expected_result(const Region& region);
/// Relative L2; NaN if `result` has any.
double error_of(const Tensor& result, const Tensor& expected);

}  // namespace dynotune::testing
