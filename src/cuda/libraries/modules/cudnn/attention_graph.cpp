#include "cuda/libraries/modules/cudnn/attention_graph.h"

#include "cuda/libraries/modules/cudnn/tensors.h"

namespace dynotune::cuda::cudnn {

Descriptor attention_graph(const LibraryAttention& problem, cudnnHandle_t handle) {
  constexpr std::array kRoles{
      CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
      CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  for (size_t k = 0; k < kRoles.size(); ++k) {
    operation.refer(kRoles.at(k), {describe_tensor(id_of(kAttentionSlots.at(k)), problem.type,
                                                   problem.shapes.at(k), problem.strides.at(k))
                                       .finalize()});
  }
  const Shape scalar(4, 1);
  operation.refer(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
                  {describe_tensor(id_of(Slot::row_scales), DType::f32, scalar, scalar)
                       .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
                       .finalize()});
  return graph_of({operation.finalize()}, handle);
}

Descriptor attention_arguments(LibraryAttention& problem, const Pointers& pointers) {
  std::map<Slot, void*> addresses{{Slot::row_scales, &problem.scale}};
  for (const Slot slot : kAttentionSlots) addresses[slot] = pointers[slot];
  return arguments_of(addresses, pointers[Slot::workspace]);
}

}  // namespace dynotune::cuda::cudnn
