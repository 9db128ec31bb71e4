#pragma once

#include <map>

#include "cuda/tensor_core/estimated_tactic.h"

// The layers that cost constants are fitted on.
namespace dynotune::cuda {

struct SampleLayer {
  std::string name;
  Region region;

  /// They refer to `region`.
  std::vector<EstimatedTactic> candidates(const GpuInfo& gpu) const;
};

/// Products, convolutions and attention, from a few blocks to many waves of them. Any beginning of
/// the list has some of each.
std::vector<SampleLayer> sample_layers(const GpuInfo& gpu);

/// Microseconds by a layer's name and a tactic's.
using LayerTimings = std::map<std::string, std::map<std::string, double>>;

/// Checks and times up to `tilings` of each layer, and starts no layer after `seconds`. `gpu` is
/// the card of `backend`, or what it acts as.
LayerTimings time_sample_layers(Backend& backend, const GpuInfo& gpu, size_t tilings,
                                double seconds);

/// Up to `count` of `candidates`: half are the likeliest, and the rest spread over the others that
/// the model could be wrong about.
std::vector<Tactic> tilings_to_time(std::vector<EstimatedTactic> candidates, size_t count);

}  // namespace dynotune::cuda
