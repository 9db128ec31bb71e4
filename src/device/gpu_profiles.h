#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

// What a GPU offers, as data. Plans are made for a profile, and run on any card that has it.
namespace dynotune::cuda {

struct GpuCosts;

struct GpuInfo {
  std::string name;
  std::string uuid;    ///< as NVML writes it: GPU-xxxxxxxx-...
  int capability = 0;  ///< 90 for Hopper
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  ///< the most that a kernel can ask for
  std::int64_t l2_bytes = 0;
  double peak_bytes_per_second = 0;
  double peak_clock_hz = 0;
  int driver_version = 0;
  /// While it acts as a lesser card, its real capability.
  int own_capability = 0;
  /// Null unless `dynotune fit-costs` has measured this card.
  std::shared_ptr<const GpuCosts> fitted_costs;

  bool has_fp8() const { return capability >= 89; }
  /// Thread block clusters, and programmatic dependent launch.
  bool has_clusters() const { return capability >= 90; }
  bool has_wgmma() const { return capability == 90; }
  /// Whether our cost models were fitted to such a card.
  bool has_fitted_costs() const { return capability == 90 || fitted_costs; }
  /// How many blocks that take `shared_bytes` each fit the shared memory of a multiprocessor.
  int blocks_in_shared_memory(int shared_bytes) const;

  /// "sm_90", "sm_80".
  std::string profile() const;
  /// For NVRTC: "sm_90a", "sm_80".
  std::string architecture() const;
};

/// The profiles that have figures of their own, oldest first.
std::vector<std::string> known_profiles();

/// A common card of `capability`. One that is not known gets the figures of the nearest below it.
GpuInfo typical_gpu(int capability);

/// `gpu` with only the instructions and the shared memory of `capability`. Throws InputError if it
/// lacks any of those.
GpuInfo acting_as(GpuInfo gpu, int capability);

}  // namespace dynotune::cuda
