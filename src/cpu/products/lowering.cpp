#include "cpu/products/lowering.h"

#include <array>

#include "codegen/loop_shape.h"
#include "cpu/host/instruction_set.h"
#include "cpu/products/operands.h"
#include "cpu/steps/compiled.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using ir::Expr;
using ir::Index;

/// A matmul's batch axes that its right side is the same along count as rows.
struct MatMulAxes {
  Shape domain;
  std::vector<int> batch_axes;
  std::vector<int> row_axes;

  explicit MatMulAxes(const Region& region) : domain(region.kernel.domain) {
    const Index at = ir::axis_variables(domain);
    const int rows = static_cast<int>(domain.size()) - 2;
    for (int axis = 0; axis < rows; ++axis) {
      (region.operands[1].element.depends_on(at[axis]) ? batch_axes : row_axes).push_back(axis);
    }
    row_axes.push_back(rows);
  }

  Index point(const Expr& batch, const Expr& row, const Expr& column) const {
    Index at(domain.size(), column);
    for (const auto& [axes, position] : {std::pair(batch_axes, batch), {row_axes, row}}) {
      const Index digits = ir::unflatten(position, codegen::sizes_of(axes, domain));
      for (size_t k = 0; k < axes.size(); ++k) at[axes[k]] = digits[k];
    }
    return at;
  }
};

std::optional<Encoding> decodable(const Region& region, const View& left) {
  const Operand& weights = region.operands[1];
  auto encoding =
      weights.stays_encoded && weights.type == DType::f32 ? Encoding::of(weights) : std::nullopt;
  const bool is_even = encoding && weights.shape[0] % encoding->span() == 0 && left.strides[1] == 1;
  return is_even ? encoding : std::nullopt;
}

int elements_in_lane(const Region& region, Choices& choices) {
  if (region.precision != Precision::int8) return 1;
  return host_instruction_set().has_vnni && choose_vector_bits(choices) == 512 ? 4 : 2;
}

/// The region's, less what shifted codes add to each column's sums.
ir::Kernel epilogue_for(const Region& region, int together, Emitter& emitter) {
  if (!shifts_codes(region, together)) return region.kernel;
  const Operand& weights = region.operands[1];
  const size_t axis = region.as<ir::Conv>() != nullptr ? 0 : 1;
  Shape depth = weights.shape;
  const std::int64_t columns = std::exchange(depth[axis], 1);
  const Expr added = ir::reduce(ir::Op::add, element_count(depth), [&](const Expr& k) {
    Index at = ir::unflatten(k, depth);
    at[axis] = ir::variable(0, columns);
    return cast(ir::substitute(weights.element, at), DType::i32) * kCodeShift;
  });
  const int buffer = emitter.materialize(DType::i32, {columns}, added).buffer;
  return region.epilogue_of(ir::load(ir::kAccumulator, DType::i32, {}) -
                            ir::load(buffer, DType::i32, {ir::variable(1, columns)}));
}

/// Zero for the channels that complete the last lane of codes.
Expr weight_at(const Region& region, const Index& at, size_t channel_axis) {
  const Operand& weights = region.operands[1];
  return select(at[channel_axis] < weights.shape[channel_axis], ir::substitute(weights.element, at),
                0);
}

Product matmul_as_product(const Region& region, Emitter& emitter) {
  const MatMulAxes axes(region);
  const ProductSize size = product_size(region, emitter.choices());
  const auto is_dense = [](const View& view) { return view.strides.back() <= 1; };
  const int together = elements_in_lane(region, emitter.choices());
  const View left = together > 1 ? codes_in_lanes(region, together, emitter)
                                 : float_view(region.operands[0], {}, is_dense, emitter);
  ir::Kernel epilogue = epilogue_for(region, together, emitter);
  return {.size = size,
          .together = together,
          .left_buffer = left.buffer,
          .row_start =
              [=](const Expr& batch, const Expr& row) {
                return ir::dot(axes.point(batch, row, 0), left.strides) + left.offset;
              },
          .depth_extents = {size.depth},
          .depth_strides = {left.strides.back()},
          .right =
              [axes, &region](const Expr& batch, const Expr& depth, const Expr& column) {
                Index at = axes.point(batch, 0, column);
                at[at.size() - 2] = depth;
                return weight_at(region, at, at.size() - 2);
              },
          .right_type = region.operands[1].type,
          .encoding = decodable(region, left),
          .epilogue = std::move(epilogue),
          .point = std::bind_front(&MatMulAxes::point, axes)};
}

/// Each group is a batch, and each pixel of the result a row.
Product conv_as_product(const Region& region, Emitter& emitter) {
  const ir::Conv& conv = *region.as<ir::Conv>();
  const Shape& filters = region.operands[1].shape;
  const int together = elements_in_lane(region, emitter.choices());
  const std::int64_t channels = ceil_div(filters[1], together);
  const View input = together > 1 ? codes_in_lanes(region, together, emitter)
                                  : padded_input(region.operands[0], conv, emitter);
  Product product{.size = product_size(region, emitter.choices()),
                  .together = together,
                  .left_buffer = input.buffer,
                  .right_type = region.operands[1].type,
                  .epilogue = epilogue_for(region, together, emitter)};
  Shape row_strides = input.strides;
  for (size_t axis = 2; axis < filters.size(); ++axis) {
    product.depth_extents.push_back(filters[axis]);
    product.depth_strides.push_back(input.strides[axis] * conv.dilations[axis - 2]);
    row_strides[axis] *= conv.strides[axis - 2];
  }
  product.depth_extents.push_back(channels);
  product.depth_strides.push_back(input.strides[1]);

  Shape pixels = region.kernel.domain;
  pixels[1] = 1;
  const std::int64_t columns = product.size.columns;
  product.point = [=](const Expr& group, const Expr& row, const Expr& column) {
    Index at = ir::unflatten(row, pixels);
    at[1] = group * columns + column;
    return at;
  };
  product.row_start = [=](const Expr& group, const Expr& row) {
    Index at = ir::unflatten(row, pixels);
    at[1] = group * channels;
    return ir::dot(at, row_strides) + input.offset;
  };
  Shape extents = product.depth_extents;
  extents.back() *= together;
  product.right = [columns, extents, &region](const Expr& group, const Expr& depth,
                                              const Expr& column) {
    const Index tap = ir::unflatten(depth, extents);
    Index at{group * columns + column, tap.back()};
    at.insert(at.end(), tap.begin(), tap.end() - 1);
    return weight_at(region, at, 1);
  };
  return product;
}

}  // namespace

ProductSize product_size(const Region& region, Choices& choices) {
  const Shape& result = region.kernel.domain;
  if (const auto* conv = region.as<ir::Conv>()) {
    const Shape& filters = region.operands[1].shape;
    return {conv->groups, element_count(result) / result[1], result[1] / conv->groups,
            element_count(filters) / filters[0] / filters[1] *
                ceil_div(filters[1], elements_in_lane(region, choices))};
  }
  const MatMulAxes axes(region);
  return {element_count(codegen::sizes_of(axes.batch_axes, result)),
          element_count(codegen::sizes_of(axes.row_axes, result)), result.back(),
          ceil_div(region.operands[0].shape.back(), elements_in_lane(region, choices))};
}

Product as_product(const Region& region, Emitter& emitter) {
  return region.as<ir::Conv>() != nullptr ? conv_as_product(region, emitter)
                                          : matmul_as_product(region, emitter);
}

void emit_depthwise(const Region& region, Emitter& emitter) {
  const ir::Conv& conv = *region.as<ir::Conv>();
  const Operand& filters = region.operands[1];
  std::vector<int> results_last = channels_last(filters.shape.size());
  std::ranges::rotate(results_last, results_last.begin() + 1);
  const View input = padded_input(region.operands[0], conv, emitter);
  const View weights = emitter.materialize(
      DType::f32, filters.shape, rounded_element(filters, emitter.buffers()), results_last);

  const Index at = ir::axis_variables(region.kernel.domain);
  const Expr group = ir::floor_div(at[1], filters.shape[0] / conv.groups);
  Shape window = filters.shape;
  window[0] = 1;
  // One chain of additions would wait on itself.
  std::array<Expr, 4> sums;
  sums.fill(ir::real_constant(DType::f32, 0));
  for (std::int64_t position = 0; position < element_count(window); ++position) {
    Index tap = ir::unflatten(position, window);
    tap[0] = at[1];
    Index pixel{at[0], group * window[1] + tap[1]};
    for (size_t axis = 2; axis < at.size(); ++axis) {
      pixel.push_back(at[axis] * conv.strides[axis - 2] + tap[axis] * conv.dilations[axis - 2]);
    }
    Expr& sum = sums[position % sums.size()];
    sum = sum + load_float(input, pixel) * load_float(weights, tap);
  }
  // So few products of codes add up exactly in float32.
  emitter.loop(region.epilogue_of((sums[0] + sums[1]) + (sums[2] + sums[3])));
}

}  // namespace dynotune::cpu
