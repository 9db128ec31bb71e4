#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codegen/cuda_kernel.h"
#include "device/cuda_driver.h"
#include "plan/emitter.h"

namespace dynotune::cuda {

/// A TMA descriptor over one of a step's arguments, encoded when the addresses are known. The
/// fields are those of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, fastest axis first.
struct TensorMapSpec {
  int argument = 0;
  std::int64_t byte_offset = 0;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  std::vector<std::uint64_t> sizes;
  std::vector<std::uint64_t> byte_strides;  ///< of every axis but the first
  std::vector<std::uint32_t> element_strides;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  /// Tiled mode; leave it empty for im2col.
  std::vector<std::uint32_t> box;
  // Im2col mode.
  std::vector<int> lower_corner;
  std::vector<int> upper_corner;
  std::uint32_t channels_per_pixel = 0;
  std::uint32_t pixels_per_column = 0;
};

/// How to launch a generated kernel. It takes a pointer for each of its step's arguments, then
/// each tensor map by value. It must call wait_for_inputs() as the CUDA prelude describes.
struct Launch {
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 0;
  std::array<unsigned, 3> cluster{1, 1, 1};
  unsigned shared_bytes = 0;  ///< dynamic
  std::vector<TensorMapSpec> tensor_maps;
  /// Its threads read the same addresses again and again.
  bool wants_l1 = false;
  /// A block's threads along y and z. Our own kernels have them all along x.
  std::array<unsigned, 2> block_yz{1, 1};
};

/// Among a step's parameters: what its kernel takes for constants is written just before it.
inline constexpr const char* kWaitsToStart = "waits_to_start";

Json launch_to_json(const Launch& launch);
Launch launch_from_json(const Json& json);

/// `source` defines codegen::kCudaEntry, and is compiled after codegen::cuda_prelude().
void emit_kernel(Emitter& emitter, std::string source, std::vector<Argument> arguments,
                 const Launch& launch);

}  // namespace dynotune::cuda
