#include "cpu/heavy_examples.h"

#include "ir/codes.h"

namespace dynotune::cpu {
namespace {

using Role = ir::Buffer::Role;

DType weight_type(DType input) { return ir::is_code(input) ? DType::i8 : input; }

void add_epilogue(Example& example, const Shape& shape, size_t channel_axis,
                  const std::vector<int>& order) {
  const auto bias = example.weight({shape[channel_axis]});
  const auto residual = example.tensor(shape, DType::f32, Role::scratch, order);
  if (ir::is_code(example.region.operands[0].type)) example.region.precision = Precision::int8;
  const ir::Expr sum =
      ir::load(ir::kAccumulator, traits_of(example.region.precision).accumulator, {});
  const auto body = [&](const ir::Index& at) {
    return ir::max(cast(sum, DType::f32) + bias({at[channel_axis]}) + residual(at), 0);
  };
  example.store(shape, body, DType::f32, order);
}

}  // namespace

Example matmul_example(const Shape& left, const Shape& right, DType type, Role right_role) {
  Example example;
  Shape batched(left.begin(), left.end() - right.size());
  batched.insert(batched.end(), right.begin(), right.end());
  const ir::Index at = ir::axis_variables(batched);
  const ir::Expr first = example.tensor(left, type)(ir::axis_variables(left));
  const ir::Expr second =
      example.tensor(right, weight_type(type), right_role)({at.end() - right.size(), at.end()});
  example.region.operation = ir::MatMul{};
  example.region.operands = {{left, type, first}, {batched, weight_type(type), second}};
  Shape result = left;
  result.back() = right.back();
  add_epilogue(example, result, result.size() - 1, {});
  return example;
}

Example conv_example(const Shape& input, const Shape& filters, const ir::Conv& conv,
                     const std::vector<int>& order, DType type) {
  Example example;
  const ir::Expr first =
      example.tensor(input, type, Role::scratch, order)(ir::axis_variables(input));
  const ir::Expr second = example.weight(filters, weight_type(type))(ir::axis_variables(filters));
  example.region.operation = conv;
  example.region.operands = {{input, type, first}, {filters, weight_type(type), second}};
  add_epilogue(example, conv.result_shape({input, filters}), 1, order);
  return example;
}

ir::Conv square_conv(std::int64_t stride, std::int64_t pad, std::int64_t groups) {
  return {{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}, groups};
}

}  // namespace dynotune::cpu
