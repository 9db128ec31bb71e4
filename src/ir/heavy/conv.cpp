#include "ir/heavy/conv.h"

#include "base/error.h"

namespace dynotune::ir {

Shape Conv::padded_shape(Shape input) const {
  for (size_t axis = 2; axis < input.size(); ++axis)
    input[axis] += pads_before[axis - 2] + pads_after[axis - 2];
  return input;
}

Shape Conv::result_shape(const OperandShapes& shapes) const {
  const Shape& input = shapes[0];
  const Shape& weight = shapes[1];
  const size_t axes = input.size() - 2;
  if (input.size() < 3 || weight.size() != input.size() || groups < 1 || input[1] % groups != 0 ||
      input[1] / groups != weight[1] || weight[0] % groups != 0) {
    fail<InputError>("an input of shape {} does not fit weights of shape {} in {} group(s)",
                     to_string(input), to_string(weight), groups);
  }
  for (const Shape* list : {&strides, &dilations, &pads_before, &pads_after}) {
    if (list->size() != axes) fail<InputError>("strides, dilations and pads need {} axes", axes);
    element_count(*list);
  }
  Shape result{input[0], weight[0]};
  for (size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t padded = input[axis + 2] + pads_before[axis] + pads_after[axis];
    const std::int64_t window = element_count({weight[axis + 2] - 1, dilations[axis]}) + 1;
    if (strides[axis] < 1 || dilations[axis] < 1 || padded < window) {
      fail<InputError>("a window of shape {} with strides {} does not fit an input of shape {}",
                       to_string(weight), to_string(strides), to_string(input));
    }
    result.push_back((padded - window) / strides[axis] + 1);
  }
  return result;
}

Expr Conv::element(const OperandShapes& shapes, const OperandReader& read) const {
  const Shape& input = shapes[0];
  const Shape& weight = shapes[1];
  const Index at = axis_variables(result_shape(shapes));
  const Expr group = floor_div(at[1], std::max<std::int64_t>(weight[0] / groups, 1));
  // Channels vary fastest, as they do in memory.
  Shape window(weight.begin() + 2, weight.end());
  window.push_back(weight[1]);
  return reduce(Op::add, window, [&](const Index& tap) {
    Index pixel{at[0], group * weight[1] + tap.back()};
    Index filter{at[1], tap.back()};
    Expr inside = integer_constant(DType::boolean, 1);
    for (size_t axis = 0; axis + 1 < tap.size(); ++axis) {
      pixel.push_back(at[axis + 2] * strides[axis] + tap[axis] * dilations[axis] -
                      pads_before[axis]);
      filter.push_back(tap[axis]);
      inside = inside && in_range(pixel.back(), input[axis + 2]);
    }
    return select(inside, read(0, pixel), 0) * read(1, filter);
  });
}

double Conv::flops(const OperandShapes& shapes) const {
  return 2.0 * element_count(result_shape(shapes)) * element_count(shapes[1]) / shapes[1][0];
}

std::string Conv::fields(const Speller& /*spell*/) const {
  const auto& [steps, spacings, before, after, group_count] = *this;
  return fmt::format("strides {} dilations {} pads {} {} groups {}", steps, spacings, before, after,
                     group_count);
}

}  // namespace dynotune::ir
