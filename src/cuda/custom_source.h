#pragma once

#include "custom/kernel.h"
#include "device/cuda_driver.h"

// A user's `__global__` function becomes a device function, and an entry point of ours calls it. So
// it is launched as a generated kernel is, with only pointers, and its numbers are constants.
namespace dynotune::cuda {

/// The source of one launch. Its entry point takes a pointer for each of `slots`; an input that the
/// node leaves out is not among them.
std::string custom_source(const CustomCall& call, const KernelInstance& instance,
                          const KernelInstance::Launch& launch, const std::vector<size_t>& slots);

/// Such a source has CUDA's headers, and not our prelude, whose names could clash with its own.
bool is_custom_source(std::string_view source);
SharedBytes compile_custom_source(const std::string& source, const GpuInfo& gpu);

}  // namespace dynotune::cuda
