#pragma once

#include "cuda/libraries/library.h"
#include "cuda/libraries/modules/cudnn/descriptor.h"
#include "cuda/libraries/problems.h"

namespace dynotune::cuda::cudnn {

Descriptor attention_graph(const LibraryAttention& problem, cudnnHandle_t handle);

/// The addresses of that graph's tensors, for one call. `problem` must outlive it.
Descriptor attention_arguments(LibraryAttention& problem, const Pointers& pointers);

}  // namespace dynotune::cuda::cudnn
