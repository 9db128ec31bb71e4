#include "cpu/products/operands.h"

#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

ir::Expr padded_element(const Operand& input, const Shape& before, ir::Index at,
                        const std::vector<ir::Buffer>& buffers) {
  ir::Expr inside = ir::integer_constant(DType::boolean, 1);
  for (size_t axis = 2; axis < at.size(); ++axis) {
    at[axis] = at[axis] - before[axis - 2];
    inside = inside && ir::in_range(at[axis], input.shape[axis]);
    // Clamped, the load needs no guard, and its loop no masks.
    at[axis] = ir::to_index(at[axis], {0, input.shape[axis] - 1});
  }
  return ir::select(inside, ir::substitute(rounded_element(input, buffers), at), 0);
}

}  // namespace

ir::Expr rounded_element(const Operand& operand, const std::vector<ir::Buffer>& buffers) {
  const ir::Expr& element = operand.element;
  const bool is_stored_so =
      element->op == ir::Op::load && buffers[element->integer].type == operand.type;
  return is_stored_so ? element : ir::cast(element, operand.type);
}

View float_view(const Operand& operand, const std::vector<int>& order,
                const std::function<bool(const View&)>& fits, Emitter& emitter) {
  const ir::Expr element = rounded_element(operand, emitter.buffers());
  const auto view = as_view(element, operand.shape, DType::f32, emitter.buffers());
  return view && fits(*view) ? *view
                             : emitter.materialize(DType::f32, operand.shape, element, order);
}

View padded_input(const Operand& input, const Shape& before, const Shape& padded,
                  Emitter& emitter) {
  const std::vector<int> order = channels_last(padded.size());
  if (padded == input.shape) {
    return float_view(input, order, [](const View& view) { return view.strides[1] <= 1; }, emitter);
  }
  const ir::Expr element =
      padded_element(input, before, ir::axis_variables(padded), emitter.buffers());
  return emitter.materialize(DType::f32, padded, element, order);
}

View padded_input(const Operand& input, const ir::Conv& conv, Emitter& emitter) {
  return padded_input(input, conv.pads_before, conv.padded_shape(input.shape), emitter);
}

View codes_in_lanes(const Region& region, int together, Emitter& emitter) {
  const Operand& input = region.operands[0];
  const ir::Conv conv = region.as<ir::Conv>() != nullptr ? *region.as<ir::Conv>() : ir::Conv();
  const std::int64_t channels = input.shape[1] / conv.groups;
  const std::int64_t filled = round_up(channels, together);
  Shape shape = conv.padded_shape(input.shape);
  shape[1] = filled * conv.groups;
  ir::Index at = ir::axis_variables(shape);
  // The weights of a spare channel are zero.
  if (filled > channels) {
    at[1] = ir::floor_div(at[1], filled) * channels +
            ir::min(ir::floor_mod(at[1], filled), channels - 1);
  }
  ir::Expr element = padded_element(input, conv.pads_before, at, emitter.buffers());
  if (shifts_codes(region, together)) element = cast(element, DType::i32) + kCodeShift;
  const DType type = together == 2 ? DType::i16 : DType::u8;
  const std::vector<int> order = channels_last(shape.size());
  const ir::Expr dense = ir::dot(ir::axis_variables(shape), strides_in_order(shape, order));
  std::optional<View> view = as_view(element, shape, type, emitter.buffers());
  if (!view || !view->address(shape).same_as(dense))
    view = emitter.materialize(type, shape, element, order);
  shape[1] /= together;
  view->strides = strides_in_order(shape, order);
  return *view;
}

}  // namespace dynotune::cpu
