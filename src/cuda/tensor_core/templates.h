#pragma once

#include <cstdint>
#include <string>

namespace dynotune::cuda {

enum class Template : std::uint8_t {
  hopper_gemm,
  warp_gemm,
  direct_gemm,
  window_conv,
  mlp,
  separable_conv,
  expansion,
  bottleneck,
  warp_attention,
  hopper_attention,
  long_attention,
  stream_gemm,
  split_attention
};

/// The CUDA text of a template, with all it needs beyond codegen::cuda_prelude().
std::string template_source(Template which);

}  // namespace dynotune::cuda
