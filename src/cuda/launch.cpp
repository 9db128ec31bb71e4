#include "cuda/launch.h"

namespace dynotune::cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMapSpec, argument, byte_offset, type, sizes, byte_strides,
                                   element_strides, swizzle, promotion, box, lower_corner,
                                   upper_corner, channels_per_pixel, pixels_per_column)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, grid, threads, cluster, shared_bytes, tensor_maps,
                                   wants_l1)

Json launch_to_json(const Launch& launch) {
  Json json = launch;
  if (launch.block_yz != Launch().block_yz) json["block_yz"] = launch.block_yz;
  return json;
}

Launch launch_from_json(const Json& json) {
  auto launch = json.get<Launch>();
  launch.block_yz = json.value("block_yz", launch.block_yz);
  return launch;
}

void emit_kernel(Emitter& emitter, std::string source, std::vector<Argument> arguments,
                 const Launch& launch) {
  emitter.add({.kind = std::string(kKernelStep),
               .parameters = launch_to_json(launch),
               .code = emitter.add_source(std::move(source)),
               .arguments = std::move(arguments)});
}

}  // namespace dynotune::cuda
