#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "cuda/tensor_core/run_code.h"
#include "region/program.h"

namespace dynotune::cuda {

/// The kernels count rows, columns and depth in 32 bits, with room for padding and the last tile.
inline constexpr std::int64_t kLargestProductExtent = std::int64_t{1} << 29;

/// How windows move along one axis of an image.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  /// From a window's first tap to its last.
  std::int64_t reach() const { return (taps - 1) * dilation; }
  /// What so many neighbouring windows cover together.
  std::int64_t inputs_of(std::int64_t windows) const {
    return (windows - 1) * stride + reach() + 1;
  }
  bool is_pointwise() const { return taps == 1 && stride == 1 && pad_before + pad_after == 0; }
};

/// A matmul or a convolution, as constant filters over a batch of images: each window gives a row
/// of the result, and each filter a column. A matrix is a batch of one-pixel images.
struct Product {
  /// Takes an image or a filter, y, x and a channel.
  using Reader =
      std::function<ir::Expr(const ir::Expr&, const ir::Expr&, const ir::Expr&, const ir::Expr&)>;

  const Region* region = nullptr;
  /// Of the input as it is multiplied.
  DType type = DType::f16;
  std::int64_t images = 0;
  std::int64_t channels = 0;
  std::int64_t columns = 0;
  /// A grouped convolution is so many dense ones side by side. Each bundle is whole groups, with
  /// zeros in its filters between them. `channels` are one bundle's, and `input` depends on
  /// RunSpace::head() for which.
  std::int64_t bundles = 1;
  std::int64_t bundle_columns = 0;
  WindowAxis y;
  WindowAxis x;
  Reader input;
  Reader filter;
  /// The point of the region's domain that a row and a column stand for.
  std::function<ir::Index(const ir::Expr& row, const ir::Expr& column)> point;
  /// In a plan for a range, the share of the rows that a typical request fills.
  double fullness = 1;

  std::int64_t rows() const { return images * y.output * x.output; }
  /// How many of so many tiles along the rows a typical request keeps busy.
  std::int64_t busy(std::int64_t tiles) const { return std::llround(std::ceil(tiles * fullness)); }
  std::int64_t taps() const { return y.taps * x.taps; }
  int element_bytes() const { return static_cast<int>(size_of(type)); }
  DType filter_type() const { return is_integer(type) ? DType::i8 : type; }
  /// The elements in 16 bytes.
  int piece() const { return 16 / element_bytes(); }
  /// `has_quads` is as RunSpace has it.
  RunCode epilogue(int lanes = 8, bool has_quads = false) const;
  /// The same product in a 16-bit type, if that is exact, as it is for a short sum of codes.
  std::optional<Product> in_halves() const;
};

/// Nothing unless the region multiplies narrow floats or codes by one constant matrix or bank of
/// filters. `region` must outlive the result. Groups are bundled into multiples of `band` columns.
std::optional<Product> as_product(const Region& region, std::int64_t band = 32);

/// Whether to take the rows from the last to the first. It reads a knob if the product is too large
/// for L2 to hold all of it.
bool goes_backward(const Product& product, Choices& choices);

ir::Expr zero_unless(const ir::Expr& inside, const ir::Expr& element);

}  // namespace dynotune::cuda
