#include "cuda/tensor_core/templates.h"

namespace dynotune::cuda {
namespace {

constexpr const char* kCommonText =
#include "embedded/tc_common.cuh.inc"
    ;
constexpr const char* kHopperText =
#include "embedded/tc_hopper.cuh.inc"
    ;
constexpr const char* kGemmPipelineText =
#include "embedded/tc_gemm_pipeline.cuh.inc"
    ;
constexpr const char* kGemmText =
#include "embedded/tc_gemm.cuh.inc"
    ;
constexpr const char* kWarpText =
#include "embedded/tc_warp.cuh.inc"
    ;
constexpr const char* kWarpOperandsText =
#include "embedded/tc_warp_operands.cuh.inc"
    ;
constexpr const char* kWarpGemmText =
#include "embedded/tc_warp_gemm.cuh.inc"
    ;
constexpr const char* kDirectGemmText =
#include "embedded/tc_direct_gemm.cuh.inc"
    ;
constexpr const char* kWindowConvText =
#include "embedded/tc_window_conv.cuh.inc"
    ;
constexpr const char* kPairText =
#include "embedded/tc_pair.cuh.inc"
    ;
constexpr const char* kMlpWeightsText =
#include "embedded/tc_mlp_weights.cuh.inc"
    ;
constexpr const char* kMlpText =
#include "embedded/tc_mlp.cuh.inc"
    ;
constexpr const char* kSeparableConvText =
#include "embedded/tc_separable_conv.cuh.inc"
    ;
constexpr const char* kExpansionText =
#include "embedded/tc_expansion.cuh.inc"
    ;
constexpr const char* kBottleneckText =
#include "embedded/tc_bottleneck.cuh.inc"
    ;
constexpr const char* kSoftmaxText =
#include "embedded/tc_softmax.cuh.inc"
    ;
constexpr const char* kWarpAttentionText =
#include "embedded/tc_warp_attention.cuh.inc"
    ;
constexpr const char* kHopperAttentionText =
#include "embedded/tc_hopper_attention.cuh.inc"
    ;
constexpr const char* kHopperHeadsText =
#include "embedded/tc_hopper_heads.cuh.inc"
    ;
constexpr const char* kKeyStreamText =
#include "embedded/tc_key_stream.cuh.inc"
    ;
constexpr const char* kLongAttentionText =
#include "embedded/tc_long_attention.cuh.inc"
    ;
constexpr const char* kStreamGemmText =
#include "embedded/tc_stream_gemm.cuh.inc"
    ;
constexpr const char* kSplitAttentionText =
#include "embedded/tc_split_attention.cuh.inc"
    ;

}  // namespace

std::string template_source(Template which) {
  const std::string common = kCommonText;
  if (which == Template::hopper_gemm) return common + kHopperText + kGemmPipelineText + kGemmText;
  if (which == Template::warp_gemm) return common + kWarpText + kWarpOperandsText + kWarpGemmText;
  if (which == Template::direct_gemm) return common + kWarpText + kDirectGemmText;
  if (which == Template::window_conv) return common + kWarpText + kWindowConvText;
  if (which == Template::mlp)
    return common + kWarpText + kHopperText + kPairText + kMlpWeightsText + kMlpText;
  if (which == Template::separable_conv) return common + kWarpText + kPairText + kSeparableConvText;
  if (which == Template::expansion) return common + kWarpText + kPairText + kExpansionText;
  if (which == Template::bottleneck) return common + kWarpText + kHopperText + kBottleneckText;
  if (which == Template::stream_gemm) return common + kWarpText + kStreamGemmText;
  if (which == Template::split_attention)
    return common + kSoftmaxText + kWarpText + kHopperText + kSplitAttentionText;
  if (which == Template::warp_attention)
    return common + kSoftmaxText + kWarpText + kWarpAttentionText;
  const std::string heads = common + kSoftmaxText + kHopperText + kHopperHeadsText;
  if (which == Template::long_attention) return heads + kKeyStreamText + kLongAttentionText;
  return heads + kHopperAttentionText;
}

}  // namespace dynotune::cuda
