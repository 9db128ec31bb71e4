#pragma once

#include "passes/graph_tools.h"

namespace dynotune::passes {

/// Elements as `(code - zero) * scale`.
struct Decoding {
  /// Of `type`: an eight-bit integer, or fp8.
  ir::Expr code;
  DType type = DType::u8;
  /// Both are float32. The zero point is a whole number that `type` can hold.
  ir::Expr zero = ir::real_constant(DType::f32, 0);
  ir::Expr scale = ir::real_constant(DType::f32, 1);

  /// Of all of `value`, however the model spells it, and through views, joins and padding.
  static std::optional<Decoding> of(const ir::Graph& graph, ir::Value value);
  /// Of a code alone, taken back to the type that choose_code_types() stores.
  static Decoding of_code(const ir::Graph& graph, const ir::Expr& code);

  /// The same elements, with codes of the other eight-bit integer type.
  Decoding flipped() const;
};

/// A code as the one in the same place of the other eight-bit integer type.
ir::Expr flipped_code(const ir::Expr& code);

inline DType other_code_type(DType type) { return type == DType::u8 ? DType::i8 : DType::u8; }

}  // namespace dynotune::passes
