#pragma once

#include "passes/quantization/decoding.h"

namespace dynotune::passes {

// Axis 1 of a matmul or a convolution holds its result's columns, and its input's channels.

/// The axis of the weights that holds the columns. The other of the first two holds the channels.
inline size_t column_axis(const ir::Node& product) {
  return product.as<ir::MatMul>() != nullptr ? 1 : 0;
}

/// A map of the columns of `product`'s result, with size 1 on every other axis.
ir::Value column_map(ir::Graph& graph, const ir::Node& product, DType type,
                     const std::function<ir::Expr(const ir::Expr& column)>& body);
/// Combines `term` over the weights of one column of `product`.
ir::Expr over_column(const ir::Graph& graph, const ir::Node& product, ir::Op op,
                     const ir::Expr& column, const std::function<ir::Expr(const ir::Index&)>& term);

/// `product`, from the codes of its operands. Nothing if a scale or a zero point changes along a
/// sum.
std::optional<ir::Value> product_of_codes(ir::Graph& graph, const ir::Node& product, Decoding left,
                                          Decoding right);

}  // namespace dynotune::passes
