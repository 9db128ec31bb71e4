#pragma once

#include "onnx/lowering.h"
#include "onnx/segments/tensor_links.h"

namespace dynotune::onnx {

/// The tensors that the host must read so that `call` can be planned; none if it reads no data
/// when planning. Each lies as early in the model's shape arithmetic as it can, so that all which
/// follows from one length shares one extent, and one wait.
std::set<Slot> sizes_to_read(const Call& call, const TensorLinks& links, Lowering& lowering);

}  // namespace dynotune::onnx
