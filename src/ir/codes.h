#pragma once

#include <optional>

#include "ir/expr.h"

// Codes are the eight-bit integers of a quantised tensor. Each stands for (code - zero) * scale.
namespace dynotune::ir {

inline bool is_code(DType type) { return type == DType::i8 || type == DType::u8; }
inline Range code_range(DType type) { return type == DType::u8 ? Range{0, 255} : Range{-128, 127}; }

/// The code of `type` that is nearest to the float32 `real`.
Expr nearest_code(const Expr& real, DType type);
/// What `code` is the nearest code to, if it is spelled as one. Back ends have an instruction for
/// that.
std::optional<Expr> real_behind(const Expr& code);

/// Whether it is a code as a float32.
inline bool is_converted_code(const Expr& expr) {
  return expr->op == Op::cast && expr->type == DType::f32 && is_code(expr.operand(0)->type);
}

}  // namespace dynotune::ir
