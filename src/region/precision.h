#pragma once

#include "base/dtype.h"

namespace dynotune {

/// How a heavy operation multiplies. The last two round only its weights, so no region has them.
enum class Precision : std::uint8_t { fp32, tf32, fp16, bf16, fp8, int8, int8_weights, int4 };

struct PrecisionTraits {
  std::string_view name;
  /// What the operands are rounded to.
  DType operand = DType::f32;
  /// What the products are summed in.
  DType accumulator = DType::f32;
  /// What the result is stored as, where nothing speaks for keeping it wide.
  DType storage = DType::f32;
  /// Of an operand as it is multiplied, with the leading one.
  int significant_bits = 0;
};

constexpr PrecisionTraits traits_of(Precision precision) {
  using enum DType;
  // clang-format off
  switch (precision) {
    case Precision::fp32: return {"fp32", f32, f32, f32, 24};
    case Precision::tf32: return {"tf32", f32, f32, f32, 11};
    case Precision::fp16: return {"fp16", f16, f32, f16, 11};
    case Precision::bf16: return {"bf16", bf16, f32, bf16, 8};
    case Precision::fp8: return {"fp8", f8e4m3, f32, f16, 4};
    case Precision::int8: return {"int8", i8, i32, f16, 8};
    case Precision::int8_weights: return {"int8_weights", f16, f32, f16, 8};
    case Precision::int4: return {"int4", f16, f32, f16, 4};
  }
  // clang-format on
  return {};
}

constexpr std::string_view name_of(Precision precision) { return traits_of(precision).name; }
/// Whether it has scales, which only some layers can take.
constexpr bool is_quantized(Precision precision) { return precision >= Precision::fp8; }
constexpr DType operand_type(Precision precision) { return traits_of(precision).operand; }
constexpr DType result_type(Precision precision) { return traits_of(precision).storage; }

}  // namespace dynotune
