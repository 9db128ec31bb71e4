#include "cuda/cost_fit/sample_layers.h"

#include "base/error.h"
#include "region/sample_regions.h"

namespace dynotune::cuda {
namespace {

using samples::Finish;

SampleLayer sample_matmul(std::int64_t rows, std::int64_t depth, std::int64_t columns,
                          Finish finish, DType type = DType::f16) {
  return {fmt::format("matmul {}x{}x{} {}", rows, depth, columns, name_of(type)),
          samples::MatMulCase{rows, depth, columns, finish, type}.region()};
}

/// `image` is the batch, the channels and the side.
SampleLayer sample_conv(const Shape& image, std::int64_t filters, std::int64_t taps,
                        std::int64_t stride, Finish finish, DType type = DType::f16) {
  using enum samples::ConvCase::Input;
  const samples::ConvCase conv{{image[0], image[1], image[2], image[2]},
                               {filters, image[1], taps, taps},
                               stride,
                               taps / 2,
                               finish,
                               image[1] == 3 ? planar_float : channels_last};
  return {fmt::format("conv {} to {} window {} stride {} {}", fmt::join(image, "x"), filters, taps,
                      stride, name_of(type)),
          conv.in(type).region()};
}

SampleLayer sample_grouped_conv(const Shape& image, std::int64_t groups) {
  return {fmt::format("conv {} in {} groups", fmt::join(image, "x"), groups),
          samples::ConvCase{
              {image[0], image[1], image[2], image[2]}, {image[1], image[1] / groups, 3, 3}, 1, 1}
              .region()};
}

SampleLayer sample_attention(std::int64_t batch, std::int64_t heads, std::int64_t tokens,
                             std::int64_t depth) {
  return {fmt::format("attention {}x{}x{}x{}", batch, heads, tokens, depth),
          samples::AttentionCase{batch, heads, tokens, tokens, depth}.region()};
}

}  // namespace

std::vector<EstimatedTactic> SampleLayer::candidates(const GpuInfo& gpu) const {
  Choices defaults({});
  return tensor_core_candidates({region, defaults, gpu, -1, 3});
}

std::vector<SampleLayer> sample_layers(const GpuInfo& gpu) {
  using enum Finish;
  std::vector<SampleLayer> layers{
      sample_matmul(128, 3072, 768, residual),
      sample_matmul(4096, 768, 3072, gelu),
      sample_conv({1, 256, 14}, 256, 3, 1, relu),
      sample_conv({32, 64, 56}, 64, 3, 1, relu),
      sample_attention(1, 12, 128, 64),
      sample_matmul(128, 768, 2304, bias),
      sample_matmul(4096, 3072, 768, residual),
      sample_conv({1, 64, 56}, 256, 1, 1, residual),
      sample_conv({32, 256, 14}, 1024, 1, 1, residual),
      sample_matmul(4096, 1024, 1024, codes, DType::i8),
      sample_attention(32, 12, 197, 64),
      sample_grouped_conv({16, 192, 28}, 8),
      sample_matmul(197, 768, 3072, gelu),
      sample_matmul(6304, 768, 768, residual),
      sample_conv({1, 512, 7}, 512, 3, 1, relu),
      sample_conv({32, 256, 14}, 256, 3, 1, relu),
      sample_conv({32, 3, 224}, 64, 7, 2, relu),
      sample_matmul(128, 768, 768, residual),
      sample_conv({32, 64, 56}, 256, 1, 1, residual),
      sample_conv({1, 1024, 14}, 256, 1, 1, relu),
      sample_matmul(1024, 1024, 4096, silu),
      sample_attention(1, 16, 2048, 128),
      sample_matmul(197, 3072, 768, residual),
      sample_conv({32, 512, 7}, 512, 3, 1, relu),
      sample_conv({32, 24, 56}, 144, 1, 1, silu),
      sample_conv({1, 64, 56}, 64, 3, 1, relu),
      sample_matmul(32, 4096, 4096, bias),
      sample_conv({8, 128, 28}, 128, 3, 1, codes, DType::i8),
      sample_conv({32, 2048, 7}, 512, 1, 1, relu),
      sample_matmul(512, 512, 512, bias),
      sample_grouped_conv({1, 256, 28}, 32),
      sample_attention(8, 8, 512, 32),
      sample_conv({4, 128, 56}, 128, 3, 2, relu),
      sample_matmul(32, 2048, 1000, bias),
      sample_conv({32, 672, 14}, 112, 1, 1, residual),
      sample_matmul(4096, 4096, 4096, bias),
      sample_conv({1, 3, 224}, 32, 3, 2, silu),
      sample_matmul(256, 2048, 1024, codes, DType::i8),
  };
  if (gpu.has_fp8()) {
    layers.insert(layers.begin() + 10, sample_matmul(4096, 1024, 2048, bias, DType::f8e4m3));
    layers.push_back(sample_matmul(256, 2048, 1024, residual, DType::f8e4m3));
  }
  return layers;
}

}  // namespace dynotune::cuda
