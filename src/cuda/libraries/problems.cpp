#include "cuda/libraries/problems.h"

namespace dynotune::cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MatrixLayout, depth_is_dense, leading, batch_stride, alignment)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LibraryProduct, batches, rows, columns, depth, left, right,
                                   operand_type, result_type, tf32, fast_sums, scale, scale_vectors,
                                   bias, residual, activation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convolution, input, weights, result, strides, dilations, pads,
                                   channels_last, type, tf32, bias, residual, relu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LibraryAttention, shapes, strides, type, scale)

Json problem_to_json(const LibraryAttention& attention) { return {{"attention", attention}}; }

std::optional<LibraryAttention> attention_from_json(const Json& json) {
  if (!json.contains("attention")) return {};
  return json.at("attention").get<LibraryAttention>();
}

Json problem_to_json(const LibraryProduct& product) { return product; }
Json problem_to_json(const Convolution& convolution) { return convolution; }
LibraryProduct product_from_json(const Json& json) { return json.get<LibraryProduct>(); }
Convolution convolution_from_json(const Json& json) { return json.get<Convolution>(); }

}  // namespace dynotune::cuda
