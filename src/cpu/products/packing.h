#pragma once

#include "cpu/products/product.h"

namespace dynotune::cpu {

/// A product's right side by batch, then by panel, with zeros after the last column.
struct PackedRight {
  PackedRight(const Product& product, int panel, Emitter& emitter);

  /// A panel is [depth][columns], of elements, pairs of codes, or words of codes.
  int weights = 0;
  std::int64_t panel_weights = 0;
  /// For an encoding: a panel is [span][scale, and offset unless the zero point is fixed][columns].
  int factors = 0;
  std::int64_t panel_factors = 0;
};

}  // namespace dynotune::cpu
