#include "cuda/tensor_core/head_maps.h"

#include "cuda/tensor_core/pitched_product.h"
#include "ir/transform.h"

namespace dynotune::cuda {

HeadMaps::HeadMaps(const Region& region, Emitter& emitter) {
  for (size_t k = 0; k < operands_.size(); ++k) {
    const Operand& operand = region.operands[k];
    const std::optional<Heads> found = in_place(operand, region.buffers);
    operands_[k] = found ? *found : Heads{copy_with_whole_rows(operand, emitter), operand.shape};
  }
}

std::optional<HeadMaps::Heads> HeadMaps::in_place(const Operand& operand,
                                                  const std::vector<ir::Buffer>& buffers) {
  const ir::Index at = ir::axis_variables(operand.shape);
  for (std::int64_t sharers = 1; sharers <= operand.shape[1]; ++sharers) {
    if (operand.shape[1] % sharers != 0) continue;
    Shape shape = operand.shape;
    shape[1] /= sharers;
    const ir::Expr own =
        ir::substitute(operand.element, at[1], ir::variable(1, shape[1]) * sharers);
    const ir::Expr shared =
        ir::substitute(own, ir::variable(1, shape[1]), ir::floor_div(at[1], sharers));
    const auto view = as_view(own, shape, operand.type, buffers);
    if (view && shared.same_as(operand.element) && tma_can_read(*view, shape, buffers))
      return Heads{*view, shape, sharers};
  }
  return std::nullopt;
}

std::vector<TensorMapSpec> HeadMaps::add_to(TemplateKernel& kernel, std::int64_t step_keys) const {
  kernel.set({{"kHeads", operands_[0].shape[1] * operands_[0].sharers},
              {"kQuerySharers", operands_[0].sharers},
              {"kKeySharers", operands_[1].sharers},
              {"kValueSharers", operands_[2].sharers}});
  std::vector<TensorMapSpec> maps;
  for (const auto& [view, shape, sharers] : operands_) {
    TensorMapSpec map{.argument = kernel.argument(view.buffer),
                      .byte_offset = view.offset * 2,
                      .type = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                      .sizes = {shape.rbegin(), shape.rend()},
                      .element_strides = {1, 1, 1, 1},
                      .swizzle = CU_TENSOR_MAP_SWIZZLE_128B,
                      .box = {64, static_cast<std::uint32_t>(maps.empty() ? 64 : step_keys), 1, 1}};
    for (size_t axis = 3; axis-- > 0;)
      map.byte_strides.push_back(std::max<std::int64_t>(view.strides[axis] * 2, 16));
    maps.push_back(std::move(map));
  }
  return maps;
}

}  // namespace dynotune::cuda
