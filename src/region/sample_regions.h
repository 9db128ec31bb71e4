#pragma once

#include <cmath>

#include "ir/codes.h"
#include "ir/transform.h"
#include "region/program.h"

// Regions as the passes leave them, for timing and testing tactics with no model. Buffer 0 is the
// result, and weights are stored as operands.
namespace dynotune::samples {

enum class Finish : std::uint8_t { bias, relu, gelu, silu, residual, codes, sums };

struct RegionBuilder {
  Region region{.precision = Precision::fp16};
  DType type = DType::f16;

  explicit RegionBuilder(DType operand_type) : type(operand_type) {
    if (type == DType::bf16) region.precision = Precision::bf16;
    if (ir::is_code(type)) region.precision = Precision::int8;
    region.buffers.emplace_back();
  }

  /// A new buffer, with `padding` more elements before the tensor and after each of its rows.
  ir::Expr tensor(ir::Buffer::Role role, DType stored, const Shape& shape, const ir::Index& index,
                  const std::vector<int>& order = {}, std::int64_t padding = 0) {
    Shape padded = shape;
    padded[order.empty() ? shape.size() - 1 : order.back()] += padding;
    const int number = static_cast<int>(region.buffers.size());
    region.buffers.push_back(
        {.role = role, .type = stored, .count = element_count(padded) + padding, .weight = number});
    return ir::load(number, stored, {ir::dot(index, strides_in_order(padded, order)) + padding});
  }

  void add_operand(ir::Buffer::Role role, DType stored, const Shape& shape,
                   const std::vector<int>& order = {}, std::int64_t padding = 0) {
    const bool is_code_weight = ir::is_code(type) && role == ir::Buffer::Role::weight;
    if (is_code_weight) stored = DType::i8;
    region.operands.push_back(
        {shape, is_code_weight ? stored : type,
         tensor(role, stored, shape, ir::axis_variables(shape), order, padding)});
  }

  Region store(const Shape& shape, const std::vector<int>& order, const ir::Expr& value) {
    region.buffers[0] = {.type = is_integer(value->type) ? value->type
                                 : size_of(type) == 2    ? type
                                                         : DType::f16,
                         .count = element_count(shape)};
    region.kernel = {.domain = shape,
                     .address = ir::dot(ir::axis_variables(shape), strides_in_order(shape, order)),
                     .value = value};
    return region;
  }

  Region finish(const Shape& shape, const std::vector<int>& order, Finish kind, double depth) {
    const ir::Index at = ir::axis_variables(shape);
    const size_t axis = order.empty() ? shape.size() - 1 : order.back();
    const ir::Expr sum = ir::load(ir::kAccumulator, traits_of(region.precision).accumulator, {});
    if (kind == Finish::sums) return store(shape, order, sum);
    const double size = ir::is_code(type) ? 1e4 : 1;
    ir::Expr value = cast(sum, DType::f32) * (2 / size / std::sqrt(depth)) +
                     tensor(ir::Buffer::Role::weight, DType::f32, {shape[axis]}, {at[axis]});
    if (kind == Finish::residual) {
      value = value + tensor(ir::Buffer::Role::scratch, DType::f16, shape, at, order);
    }
    if (kind == Finish::codes) {
      const ir::Expr skip = tensor(ir::Buffer::Role::scratch, type, shape, at, order);
      value = ir::nearest_code(value * 64 + cast(skip, DType::f32) * 0.5, type);
    }
    if (kind == Finish::relu) value = ir::max(value, 0.0);
    if (kind == Finish::silu) value = value * ir::unary(ir::Op::sigmoid, value);
    if (kind == Finish::gelu) {
      value = value * 0.5 * (ir::unary(ir::Op::erf, value * std::sqrt(0.5)) + 1.0);
    }
    return store(shape, order, value);
  }
};

struct MatMulCase {
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  Finish finish = Finish::bias;
  DType type = DType::f16;
  std::int64_t padding = 0;

  Region region() const {
    RegionBuilder builder(type);
    builder.region.operation = ir::MatMul{};
    builder.add_operand(ir::Buffer::Role::scratch, type, {rows, depth}, {}, padding);
    builder.add_operand(ir::Buffer::Role::weight, type, {depth, columns});
    return builder.finish({rows, columns}, {}, finish, static_cast<double>(depth));
  }
};

/// A matrix of its own on the right for each of `heads`, which `batch` shares.
struct BatchedMatMulCase {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  MatMulCase each;
  ir::Buffer::Role right_role = ir::Buffer::Role::scratch;

  Region region() const {
    RegionBuilder builder(each.type);
    builder.region.operation = ir::MatMul{};
    builder.add_operand(ir::Buffer::Role::scratch, each.type,
                        {batch, heads, each.rows, each.depth});
    const Shape right{batch, heads, each.depth, each.columns};
    const ir::Index at = ir::axis_variables(right);
    builder.region.operands.push_back(
        {right, each.type,
         builder.tensor(right_role, each.type, {heads, each.columns, each.depth},
                        {at[1], at[3], at[2]})});
    return builder.finish({batch, heads, each.rows, each.columns}, {}, each.finish,
                          static_cast<double>(each.depth));
  }
};

struct ConvCase {
  enum class Input : std::uint8_t { channels_last, planar_float, gated };

  Shape input;
  Shape filters;
  std::int64_t stride = 1;
  std::int64_t pad = 0;
  Finish finish = Finish::relu;
  Input form = Input::channels_last;
  std::int64_t dilation = 1;
  std::int64_t extra_pad_after = 0;
  DType type = DType::f16;

  ConvCase in(DType other) const {
    ConvCase changed = *this;
    changed.type = other;
    return changed;
  }

  Region region() const {
    const size_t axes = input.size() - 2;
    const ir::Conv conv{Shape(axes, stride), Shape(axes, dilation), Shape(axes, pad),
                        Shape(axes, pad + extra_pad_after), input[1] / filters[1]};
    const std::vector<int> order = channels_last(input.size());
    RegionBuilder builder(type);
    builder.region.operation = conv;
    if (form == Input::planar_float) {
      builder.add_operand(ir::Buffer::Role::input, DType::f32, input);
    } else {
      builder.add_operand(ir::Buffer::Role::scratch, type, input, order);
    }
    if (form == Input::gated) {
      const ir::Index at = ir::axis_variables(input);
      const ir::Expr gate = builder.tensor(ir::Buffer::Role::scratch, DType::f16,
                                           {input[0], input[1]}, {at[0], at[1]});
      builder.region.operands[0].element = builder.region.operands[0].element * gate;
    }
    builder.add_operand(ir::Buffer::Role::weight, type, filters);
    const std::int64_t depth = element_count(filters) / filters[0];
    return builder.finish(conv.result_shape({input, filters}), order, finish,
                          static_cast<double>(depth));
  }
};

struct AttentionCase {
  enum class Mask : std::uint8_t { none, padding, causal, additive, window, bits };

  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t depth = 64;
  Mask mask = Mask::none;
  /// The query heads that share one head of keys and values.
  std::int64_t group = 1;
  DType type = DType::f16;

  Region region() const {
    using Role = ir::Buffer::Role;
    const std::vector<int> tokens_first{0, 2, 1, 3};
    RegionBuilder builder(type);
    builder.add_operand(Role::scratch, type, {batch, heads, queries, depth}, tokens_first);
    for (int operand = 1; operand < 3; ++operand) {
      const Shape shape{batch, heads, keys, depth};
      ir::Index at = ir::axis_variables(shape);
      at[1] = ir::floor_div(at[1], group);
      builder.region.operands.push_back(
          {shape, type,
           builder.tensor(Role::scratch, type, {batch, heads / group, keys, depth}, at,
                          tokens_first)});
    }
    const ir::Index at = ir::axis_variables({batch, heads, queries, keys});
    const ir::Expr sum = ir::load(ir::kAccumulator, DType::f32, {});
    ir::Expr score = sum * (4 / std::sqrt(static_cast<double>(depth)));
    if (mask == Mask::causal) score = ir::select(at[3] <= at[2], score, -HUGE_VAL);
    if (mask == Mask::window) {
      // The last queries see no key at all, and so take the mean of the values.
      score = ir::select(ir::in_range(at[3] - at[2] + 20, 150), score, -3.4e38);
    }
    if (mask == Mask::padding) {
      const ir::Expr flag =
          builder.tensor(Role::scratch, DType::f32, {batch, keys}, {at[0], at[3]});
      score = score + ir::select(flag < 0.5, ir::real_constant(DType::f32, 0), -3.4e38);
    }
    if (mask == Mask::bits) {
      const ir::Expr flag =
          builder.tensor(Role::scratch, DType::f32, {batch, queries, keys}, {at[0], at[2], at[3]});
      score = score + ir::select(flag < 0.0, ir::real_constant(DType::f32, 0), -3.4e38);
    }
    if (mask == Mask::additive) {
      score = score + builder.tensor(Role::weight, DType::f32, {heads, queries, keys},
                                     {at[1], at[2], at[3]});
    }
    builder.region.operation = ir::Attention{score};
    return builder.store({batch, heads, queries, depth}, tokens_first, sum);
  }
};

}  // namespace dynotune::samples
