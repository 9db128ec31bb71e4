#pragma once

#include <map>

#include "base/dtype.h"
#include "base/shape.h"
#include "cuda/libraries/library.h"
#include "cuda/libraries/modules/cudnn/descriptor.h"

// What every graph is made of.
namespace dynotune::cuda::cudnn {

inline std::int64_t id_of(Slot slot) { return static_cast<std::int64_t>(slot) + 1; }

/// Not finalized.
Descriptor describe_tensor(std::int64_t id, DType type, const Shape& shape, const Shape& strides);

Descriptor graph_of(const std::vector<Descriptor>& operations, cudnnHandle_t handle);
Descriptor arguments_of(const std::map<Slot, void*>& addresses, void* workspace);

}  // namespace dynotune::cuda::cudnn
