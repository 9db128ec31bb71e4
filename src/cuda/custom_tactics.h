#pragma once

#include "device/cuda_driver.h"
#include "plan/backend.h"

namespace dynotune::cuda {

/// A tactic for each configuration of a custom region's kernel, or for as many as the effort
/// allows. `region` and `gpu` outlive them.
std::vector<Tactic> custom_tactics(const Region& region, const GpuInfo& gpu, Choices& choices);

}  // namespace dynotune::cuda
