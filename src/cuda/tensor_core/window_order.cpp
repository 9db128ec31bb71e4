#include "cuda/tensor_core/window_order.h"

#include <algorithm>
#include <bit>

#include "ir/transform.h"

namespace dynotune::cuda {

using ir::Expr;
using ir::Index;

WindowOrder::WindowOrder(const Product& product)
    : shape_{product.y.taps, product.x.taps, product.channels},
      along_lines_(product.channels % 8 != 0 && product.x.taps > 1) {
  const auto taps = static_cast<std::uint64_t>(product.x.taps);
  if (along_lines_) {
    shape_ = {
        product.channels, product.y.taps,
        taps < 8 ? static_cast<std::int64_t>(std::bit_ceil(taps)) : round_up(product.x.taps, 8)};
  }
}

Index WindowOrder::at(const Expr& place, const Product& product) const {
  Index index = ir::unflatten(place, shape_);
  if (along_lines_) std::ranges::rotate(index, index.begin() + 1);
  index.push_back(is_before(place, element_count(shape_), 8) && index[1] < product.x.taps);
  return index;
}

RunCode WindowOrder::input_code(const Product& product) const {
  const RunSpace space{.rows = product.rows(), .columns = chunks() * 32, .heads = product.bundles};
  const Index tap = at(space.column(), product);
  const Index pixel =
      ir::unflatten(space.row(), {product.images, product.y.output, product.x.output});
  const Expr y = pixel[1] * product.y.stride + tap[0] * product.y.dilation - product.y.pad_before;
  const Expr x = pixel[2] * product.x.stride + tap[1] * product.x.dilation - product.x.pad_before;
  const Expr is_inside =
      tap[3] && ir::in_range(y, product.y.input) && ir::in_range(x, product.x.input);
  const Expr element = ir::cast(product.input(pixel[0], y, x, tap[2]), DType::f32);
  return RunCode::packing(space, zero_unless(is_inside, element), product.type,
                          product.region->buffers);
}

int pack_for_registers(const Product& product, Emitter& emitter) {
  const WindowOrder order(product);
  const Shape shape{ceil_div(product.columns, 32), order.chunks(), 2, 2, 8, 4, 2, 2, 2};
  const Index at = ir::axis_variables(shape);
  const Expr column = at[0] * 32 + at[4] * 4 + at[3] * 2 + at[7];
  const Index tap = order.at(at[1] * 32 + at[5] * 8 + at[2] * 4 + at[6] * 2 + at[8], product);
  const Expr weight = product.filter(column, tap[0], tap[1], tap[2]);
  return emitter
      .materialize(product.type, shape, zero_unless(tap[3] && column < product.columns, weight))
      .buffer;
}

RunCode pixel_code(const Product& product, int lanes) {
  const Shape pixels{product.images, product.y.input, product.x.input};
  const RunSpace space{element_count(pixels), product.bundles * product.channels, lanes, 1, false};
  const Index at = ir::unflatten(space.row(), pixels);
  const Expr element = product.input(at[0], at[1], at[2], space.column());
  return RunCode::packing(space,
                          ir::substitute(element, RunSpace{.heads = product.bundles}.head(), 0),
                          product.type, product.region->buffers);
}

void set_windows(TemplateKernel& kernel, const Product& product) {
  const WindowAxis& y = product.y;
  const WindowAxis& x = product.x;
  kernel.set({{"kInputHeight", y.input},
              {"kInputWidth", x.input},
              {"kHeight", y.output},
              {"kWidth", x.output},
              {"kTapsY", y.taps},
              {"kTapsX", x.taps},
              {"kStrideY", y.stride},
              {"kStrideX", x.stride},
              {"kDilationY", y.dilation},
              {"kDilationX", x.dilation},
              {"kPadY", y.pad_before},
              {"kPadX", x.pad_before}});
}

}  // namespace dynotune::cuda
