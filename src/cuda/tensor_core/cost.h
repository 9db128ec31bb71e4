#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/tensor_core/product.h"
#include "device/gpu_costs.h"

// What the kernels' cost models share. They are fitted to timings of each kernel in a chain of its
// like, with its weights cold and its input warm. They only rank candidates.
namespace dynotune::cuda {

/// For the kernels that only Hopper has.
inline constexpr double kCyclesPerMicrosecond = GpuCosts{}.cycles_per_microsecond;

/// Of two things that go on at once: the longer, and a little more the closer they are.
inline double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

/// From 0 to 1: how much of the next such kernel can be resident while this one runs.
inline double room_for_next(double resident_blocks, double blocks) {
  return std::fmin(std::fmax(resident_blocks / blocks - 1, 0), 1);
}

/// What a separate kernel takes to write so many bytes of an operand; 0 for none.
inline double copy_microseconds(std::int64_t bytes, const GpuCosts& costs = {}) {
  return bytes == 0
             ? 0
             : costs.pass_launch + static_cast<double>(bytes) / costs.pass_bytes_per_microsecond;
}

/// For each element of a result: what is stored, and what is loaded to finish it.
inline double result_bytes(const RunCode& epilogue) {
  return epilogue.stored_bytes() + 4.0 * epilogue.fetched_registers() / epilogue.lanes();
}

/// The bytes to move every operand and the result once.
struct Traffic {
  double activations = 0;
  double weights = 0;

  Traffic(const Product& product, const RunCode& epilogue) {
    const double pixel_bytes = product.channels * product.element_bytes();
    activations = product.fullness * (pixel_bytes * product.bundles * product.images *
                                          product.y.input * product.x.input +
                                      result_bytes(epilogue) * product.rows() * product.columns);
    weights = pixel_bytes * product.taps() * product.columns;
  }

  double microseconds(const GpuCosts& costs) const {
    return activations / (activations > costs.cached_bytes ? costs.streamed_bytes_per_microsecond
                                                           : costs.cached_bytes_per_microsecond) +
           weights / costs.weight_bytes_per_microsecond;
  }
};

inline double memory_microseconds(const Product& product, const RunCode& epilogue) {
  return Traffic(product, epilogue).microseconds({});
}

}  // namespace dynotune::cuda
