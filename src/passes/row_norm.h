#pragma once

#include <optional>

#include "region/region.h"

namespace dynotune::passes {

/// A loop nest that is a layer or RMS norm of dense rows, however it is spelled:
/// `(input - mean) * of_row * of_column + offset`. All are over the nest's own axes and buffers.
struct RowNorm {
  /// A load at the address that the nest stores to.
  ir::Expr input;
  std::int64_t width = 0;
  bool is_centred = false;
  /// It holds the row's sums, and nothing else that varies.
  ir::Expr of_row;
  /// Both are constant.
  ir::Expr of_column;
  ir::Expr offset;

  static std::optional<RowNorm> of(const Region& region);

  /// Whether it needs the plain sum of the row, beside that of its squares.
  bool needs_elements() const;
  /// `of_row` from those sums. Zero for a centred row that does not vary.
  ir::Expr factor_from(const ir::Expr& elements, const ir::Expr& squares) const;
  /// The whole norm from them.
  ir::Expr value_from(const ir::Expr& elements, const ir::Expr& squares) const;
};

}  // namespace dynotune::passes
