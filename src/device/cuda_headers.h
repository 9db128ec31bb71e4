#pragma once

#include <string>
#include <vector>

namespace dynotune::cuda {

/// NVRTC options that give a kernel written for nvcc its headers: CUDA's own if they are
/// installed, and stand-ins for the C library's.
const std::vector<std::string>& cuda_header_options();

}  // namespace dynotune::cuda
