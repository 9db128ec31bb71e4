#pragma once

#include <string>

#include "base/dtype.h"

namespace dynotune::cuda {

/// One warpgroup instruction: 64 rows by `columns`, over 32 bytes of depth.
struct Wgmma {
  int columns = 0;
  /// Of the left operand. Beside codes the right one is int8, and else the same.
  DType type = DType::f16;
  bool half_sums = false;
  /// The left operand is four registers.
  bool left_in_registers = false;
  /// With that: the right one lies with its columns adjoining, instead of its depth.
  bool is_right_transposed = true;
};

/// The C++ type of the registers that hold the sums.
std::string_view sum_type(DType left, bool half_sums = false);

/// A static member `name(sums, a, b)`, for one warp's 16 rows by 8 columns over 32 bytes of depth.
std::string mma_function(const std::string& name, DType left, bool half_sums);

/// A static member `name(sums, left, right, add)`. The instruction names each of its sums, so no
/// template can write it.
std::string wgmma_function(const std::string& name, const Wgmma& instruction);

}  // namespace dynotune::cuda
