#pragma once

#include <optional>

#include "ir/buffer.h"
#include "ir/kernel.h"

namespace dynotune::codegen {

/// What a schedule needs to know about a kernel.
struct LoopShape {
  enum class Kind : std::uint8_t {
    sequential,  ///< it has steps, a condition on data, or reads what it writes
    map,         ///< no reduction
    row,         ///< reductions shared by a whole row of results: norms, softmax
    reduction,   ///< a reduction for each result: pooling, means, generic products
  };

  Kind kind = Kind::map;
  /// Axes larger than 1, in the order that the result is stored in, slowest first.
  std::vector<int> outer_axes;
  /// For Kind::row: the axes along a row, which outer_axes leaves out.
  std::vector<int> row_axes;
  /// Of the longest outermost reduction, or of the row.
  std::int64_t reduction_length = 1;
  /// That reduction reads its largest buffer at consecutive addresses.
  bool reduces_along_memory = false;
  /// For Kind::row: it does not, and the result's fastest axis is no axis of a row.
  bool rows_lie_side_by_side = false;
  /// For a Kind::map that transposes: the axis along which it reads consecutive addresses.
  std::optional<int> read_axis;
  /// The size of the narrowest element that it loads or stores.
  int narrowest_bytes = 8;

  LoopShape(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers);
};

/// The sizes of `axes` in `domain`.
Shape sizes_of(const std::vector<int>& axes, const Shape& domain);

/// Whether `expr` is a reduction that no other reduction's variable reaches.
bool is_outermost_reduction(const ir::Expr& expr);

}  // namespace dynotune::codegen
