#pragma once

#include "cpu/products/product.h"

// Matmuls and convolutions as products.
namespace dynotune::cpu {

ProductSize product_size(const Region& region, Choices& choices);

/// May emit steps that lay out the left side. `region` must outlive the result.
Product as_product(const Region& region, Emitter& emitter);

/// A convolution with few channels in each group, as a loop over channels with the window unrolled.
void emit_depthwise(const Region& region, Emitter& emitter);

}  // namespace dynotune::cpu
