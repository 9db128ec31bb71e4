#pragma once

#include "base/json.h"
#include "plan/epilogue.h"

// The work that the libraries are given, as a step stores it.
namespace dynotune::cuda {

/// A batch of matrices, each of `outer` vectors of the product's depth. Sizes are in elements.
struct MatrixLayout {
  /// Whether elements follow each other along the depth, or else along the outer axis.
  bool depth_is_dense = true;
  std::int64_t leading = 0;  ///< the other axis's stride
  std::int64_t batch_stride = 0;
  int alignment = 256;  ///< of its first element, in bytes
};

/// result[b, r, c] = activation(scale * sum(left[b, r, k] * right[b, c, k]) + bias[c] + residual),
/// with the result and the residual dense and row-major, and the bias in the result's type.
struct LibraryProduct {
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  MatrixLayout left;
  MatrixLayout right;
  DType operand_type = DType::f32;
  DType result_type = DType::f32;
  bool tf32 = false;
  /// For fp8: partial sums stay in the tensor cores' shorter format.
  bool fast_sums = false;

  float scale = 1;
  /// For fp8: the sum is also scaled by two float32 vectors, one per row and one per column.
  bool scale_vectors = false;
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::none;
};

/// result = activation(convolution + residual + bias), over two or three spatial axes, with every
/// tensor dense and of one type. The groups follow from the shapes.
struct Convolution {
  Shape input;
  Shape weights;
  Shape result;
  Shape strides;
  Shape dilations;
  Shape pads;  ///< on both sides
  bool channels_last = true;
  DType type = DType::f32;
  bool tf32 = false;

  /// A residual and ReLU come only with a bias.
  bool bias = false;
  bool residual = false;
  bool relu = false;
};

/// result = softmax(scale * Q K') V. The four tensors are [batch, heads, tokens, depth].
struct LibraryAttention {
  std::vector<Shape> shapes;
  std::vector<Shape> strides;
  DType type = DType::f16;
  float scale = 1;
};

Json problem_to_json(const LibraryAttention& attention);
/// Nothing for any other problem.
std::optional<LibraryAttention> attention_from_json(const Json& json);
Json problem_to_json(const LibraryProduct& product);
Json problem_to_json(const Convolution& convolution);
LibraryProduct product_from_json(const Json& json);
Convolution convolution_from_json(const Json& json);

}  // namespace dynotune::cuda
