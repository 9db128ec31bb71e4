#pragma once

#include <string>
#include <vector>

#include "cuda/providers.h"
#include "cuda/tensor_core/product.h"
#include "device/gpu_costs.h"

namespace dynotune::cuda {

/// One tactic's microseconds on a GPU with such constants.
using CostModel = std::function<double(const GpuCosts&)>;

/// A tactic before the choice of which few are worth timing.
struct EstimatedTactic {
  Tactic tactic;
  /// By a model of the hardware, with the kernels before and after it overlapping.
  double microseconds = 0;
  /// Candidates of one kind are alike, and so are the model's errors about them.
  std::string kind;
  /// Empty for the kernels that only Hopper has.
  CostModel model;
};

inline EstimatedTactic estimated(Tactic tactic, CostModel model, const GpuInfo& gpu,
                                 std::string kind) {
  const double microseconds = model(costs_of(gpu));
  return {std::move(tactic), microseconds, std::move(kind), std::move(model)};
}

/// Every workable candidate of our GEMM and attention kernels, in no order.
std::vector<EstimatedTactic> tensor_core_candidates(const TacticRequest& request);

/// Reads the knob, if the product is large enough for the type of its sums to matter.
bool sums_in_half(const Product& product, const TacticRequest& request);

// Each kernel's own.
std::vector<EstimatedTactic> hopper_gemm_candidates(const Product& product,
                                                    const TacticRequest& request);
std::vector<EstimatedTactic> warp_gemm_candidates(const Product& product,
                                                  const TacticRequest& request);
std::vector<EstimatedTactic> direct_gemm_candidates(const Product& product, const GpuInfo& gpu);
std::vector<EstimatedTactic> window_conv_candidates(const Region& region, const GpuInfo& gpu);
std::vector<EstimatedTactic> warp_attention_candidates(const Region& region, const GpuInfo& gpu);
std::vector<EstimatedTactic> hopper_attention_candidates(const Region& region, const GpuInfo& gpu);
std::vector<EstimatedTactic> long_attention_candidates(const Region& region, const GpuInfo& gpu);

}  // namespace dynotune::cuda
