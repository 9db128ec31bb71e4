#pragma once

#include "device/gpu_profiles.h"
#include "plan/backend.h"

namespace dynotune::cuda {

/// Throws InputError if there is no such GPU, or it is older than sm_80.
std::shared_ptr<Backend> make_backend(int ordinal);

/// Plans and compiles for a typical GPU of `capability` (80, 90), with none present. It can neither
/// time nor run, and offers no library's tactics.
std::shared_ptr<Backend> make_offline_backend(int capability);
/// The same for a card whose figures are known. Its plans still go by its profile's name.
std::shared_ptr<Backend> make_offline_backend(GpuInfo gpu);

}  // namespace dynotune::cuda
