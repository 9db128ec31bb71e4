#pragma once

#include "cuda/tensor_core/product.h"

namespace dynotune::cuda {

/// A 16-bit matmul that as_product() does not take, because its right operand is no constant or
/// differs within the batch. Each of its matrices is a bundle. `region` must outlive the result.
std::optional<Product> as_batched_product(const Region& region);

}  // namespace dynotune::cuda
