#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/tensor_core/product.h"

// What the kernels' cost models share. Their constants are fitted to timings of an H200, with each
// kernel in a chain of its like, its weights cold and its input warm. They only rank candidates.
namespace dynotune::cuda {

inline constexpr double kCyclesPerMicrosecond = 1700;

/// Of two things that go on at once: the longer, and a little more the closer they are.
inline double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

/// From 0 to 1: how much of the next such kernel can be resident while this one runs.
inline double room_for_next(double resident_blocks, double blocks) {
  return std::fmin(std::fmax(resident_blocks / blocks - 1, 0), 1);
}

/// What a separate kernel takes to write so many bytes of an operand; 0 for none.
inline double copy_microseconds(std::int64_t bytes) {
  return bytes == 0 ? 0 : 1.65 + static_cast<double>(bytes) / 1.26e6;
}

/// For each element of a result: what is stored, and what is loaded to finish it.
inline double result_bytes(const RunCode& epilogue) {
  return static_cast<double>(size_of(epilogue.result_type())) +
         4.0 * epilogue.fetched_registers() / epilogue.lanes();
}

/// The time to move every operand and the result once.
inline double memory_microseconds(const Product& product, const RunCode& epilogue) {
  const double pixel_bytes = product.channels * product.element_bytes();
  const double activations =
      product.fullness *
      (pixel_bytes * product.bundles * product.images * product.y.input * product.x.input +
       result_bytes(epilogue) * product.rows() * product.columns);
  return activations / (activations > 36e6 ? 4.2e6 : 5e6) +
         pixel_bytes * product.taps() * product.columns / 3.5e6;
}

}  // namespace dynotune::cuda
