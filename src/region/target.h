#pragma once

#include <functional>
#include <vector>

#include "region/precision.h"

namespace dynotune {

/// Up to so many rows or queries, a kernel's time goes to latency and to reading weights or keys.
inline constexpr std::int64_t kFewRows = 8;

/// What a back end does with the kernels of custom operators.
enum class CustomKernels : std::uint8_t {
  none,
  unchecked,  ///< it compiles them, but has no device to try them on
  checked,
};

/// What the passes need to know about a back end.
struct Target {
  /// Always with fp32. A model's own narrow type falls back to fp32 where it is missing.
  std::vector<Precision> precisions;
  /// For the rest of a model whose route is a quantised precision.
  Precision beside_quantized = Precision::fp16;
  /// Whether it has a fused attention for these head sizes, of Q and of V. May be empty.
  std::function<bool(Precision, std::int64_t, std::int64_t)> fuses_attention;
  /// Whether its loop nests honour ir::Kernel::further_stores.
  bool has_further_stores = false;
  /// Whether it fuses any attention in a graph with state, so that the work follows the true
  /// length.
  bool fuses_cached_attention = false;
  /// Whether it has kernels for kFewRows rows that compute their own inputs, and run preludes.
  bool has_few_row_kernels = false;
  /// Whether it leaves all but narrow products with constant weights to libraries, which want
  /// their tensors dense.
  bool has_dense_libraries = false;
  /// Whether its products can make Region::band_sums in their epilogues.
  bool sums_bands = false;
  /// Whether the epilogues of its products in fp16 and bf16 can read neighbours, make further
  /// stores, and leave out points.
  bool has_free_epilogues = false;
  CustomKernels custom_kernels = CustomKernels::none;
};

}  // namespace dynotune
