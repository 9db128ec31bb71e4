#pragma once

#include <functional>

#include "plan/emitter.h"
#include "region/encoding.h"

namespace dynotune::cpu {

/// The sizes of a batch of matrix products.
struct ProductSize {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
};

/// A matmul or a convolution as matrix products. A row of the left side is read where it lies, so a
/// convolution's windows are never copied out.
struct Product {
  ProductSize size;

  /// The elements of the depth that a lane multiplies at once, and that count as one: a float32,
  /// two codes as int16, or four as uint8.
  int together = 1;
  int left_buffer = 0;
  std::function<ir::Expr(const ir::Expr& batch, const ir::Expr& row)> row_start;
  /// From a row's start, its elements lie at these strides. The extents multiply to the depth.
  Shape depth_extents;
  Shape depth_strides;

  /// Packed by a step of its own, which runs at load if only constants go into it.
  std::function<ir::Expr(const ir::Expr& batch, const ir::Expr& depth, const ir::Expr& column)>
      right;
  DType right_type = DType::f32;
  /// If set, the right side is packed as these parts instead, and decoded in registers.
  std::optional<Encoding> encoding;

  bool has_codes() const { return together > 1; }

  /// As a region's, and the point of its domain that each result is.
  ir::Kernel epilogue;
  std::function<ir::Index(const ir::Expr& batch, const ir::Expr& row, const ir::Expr& column)>
      point;
};

/// A tile's sums stay in registers. A block is the tiles that a thread finishes together.
struct Tiling {
  int lanes = 0;  ///< floats in a vector
  int rows = 0;
  int vectors = 0;
  std::int64_t block_tiles = 1;
  std::int64_t block_panels = 1;
  /// The whole right side stays in a core's cache.
  bool keeps_right = false;

  /// The columns of a tile.
  int panel() const { return lanes * vectors; }
  /// Such as "6x16:24x256".
  std::string name() const;
  bool operator==(const Tiling&) const = default;
};

/// The likeliest first.
std::vector<Tiling> tilings_for(const ProductSize& size, Choices& choices);

void emit_product(const Product& product, const Tiling& tiling, Emitter& emitter);

/// A test that fails only if no column from `first` on is in use.
ir::Expr needs_columns_from(const Product& product, const ir::Expr& batch, const ir::Expr& first);

}  // namespace dynotune::cpu
