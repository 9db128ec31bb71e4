#include "onnx/ops/quantization.h"

#include "onnx/ops/elements.h"
#include "onnx/ops/window.h"

namespace dynotune::onnx {
namespace {

/// The scale or zero point in input `position` that applies to element `at` of input 0.
Expr parameter_at(const Node& node, size_t position, const Index& at) {
  if (!node.has_input(position)) return 0;
  const Shape shape = node.shape(position);
  if (element_count(shape) == 1) return node.scalar(position);
  const Shape x = node.shape(0);
  const int axis = node.axis(1);
  const std::int64_t block = std::min(node.integer("block_size", 0), kMaxElements);
  require(shape == (block > 0 ? with(x, axis, ceil_div(x[axis], block)) : Shape{x[axis]}),
          "its input {} of shape {} does not fit axis {} of {}", position, to_string(shape), axis,
          to_string(x));
  return node.at(position,
                 block > 0 ? with(at, axis, floor_div(at[axis], block)) : Index{at[axis]});
}

Results lower_quantize(Node& node) {
  const DType type =
      node.has_input(2) ? node.type(2) : node.type_attribute("output_dtype", DType::u8);
  require(is_integer(type) || (type == DType::f8e4m3 && node.flag("saturate", true)),
          "it gives only integers, or float8 with saturation");
  const DType precision =
      node.type_attribute("precision", is_float(node.type(1)) ? node.type(1) : DType::f32);
  require(is_float(precision), "its precision must be floating-point");
  const DType real = ir::arithmetic_type(precision);
  return node.graph.map(type, node.shape(0), [&](const Index& at) {
    const Expr ratio =
        cast(cast(node.at(0, at), real) / cast(parameter_at(node, 1, at), real), precision);
    const Expr zero = parameter_at(node, 2, at);
    return is_float(type) ? cast(ratio + cast(zero, real), type) : saturated(ratio, type, zero);
  });
}

Results lower_dequantize(Node& node) {
  const DType type = node.type_attribute("output_dtype", node.float_type(1));
  return node.graph.map(type, node.shape(0), [&](const Index& at) {
    return dequantized(node.at(0, at), parameter_at(node, 2, at), parameter_at(node, 1, at));
  });
}

Results lower_dynamic_quantize(Node& node) {
  node.float_type(0);
  const auto [codes, scale, zero] = dynamically_quantized(node, node.input(0));
  return {codes, scale, zero};
}

/// Input `position`; if it is a list, shaped to broadcast over the axis before the last `trailing`.
Value along_axis(Node& node, size_t position, int trailing) {
  if (!node.has_input(position)) return filled(node.graph, DType::i32, {}, 0);
  if (node.rank(position) > 1) return node.input(position);
  const std::int64_t count = element_count(node.shape(position));
  return node.input_shaped(position, count == 1 ? Shape() : joined({count}, Shape(trailing, 1)));
}

Value less_zero_point(Node& node, size_t position, size_t zero_point, int trailing) {
  return node.graph.pointwise(
      DType::i32, {node.input(position), along_axis(node, zero_point, trailing)},
      [](const Elements& x) { return cast(x[0], DType::i32) - cast(x[1], DType::i32); });
}

/// Where an operator has its operands and their zero points.
struct Operands {
  size_t left_zero;
  size_t right;
  size_t right_zero;
};
constexpr Operands kIntegerOperands{2, 1, 3};
constexpr Operands kQLinearOperands{2, 3, 5};

Value integer_matmul(Node& node, const Operands& at) {
  require(is_integer(node.type(0)) && is_integer(node.type(at.right)), "it takes only integers");
  const Value left = less_zero_point(node, 0, at.left_zero, 1);
  return node.graph.matmul(left, less_zero_point(node, at.right, at.right_zero, 0));
}

Value integer_conv(Node& node, const Operands& at) {
  const int rank = static_cast<int>(node.shape_of_least_rank(0, 3).size());
  const Value image = less_zero_point(node, 0, at.left_zero, 0);
  return convolved(node, image, less_zero_point(node, at.right, at.right_zero, rank - 1));
}

Results requantized(Node& node, Value sums, int rows_trailing, int columns_trailing) {
  const DType type = node.type(7);
  return node.graph.pointwise(
      type,
      {sums, along_axis(node, 8, columns_trailing), along_axis(node, 1, rows_trailing),
       along_axis(node, 4, columns_trailing), along_axis(node, 6, rows_trailing),
       along_axis(node, 7, rows_trailing)},
      [&](const Elements& x) {
        return saturated(cast(x[0] + x[1], DType::f32) * (x[2] * x[3] / x[4]), type, x[5]);
      });
}

}  // namespace

DynamicCodes dynamically_quantized(Node& node, Value x) {
  ir::Graph& graph = node.graph;
  const TrueShape shape = node.ranges.shape_of(x);
  const Reduction all(shape, axis_range(0, static_cast<int>(shape.size())));
  // Both ends are one tensor, and so are the scale and the zero point: each is then one kernel.
  const Value reaches = graph.map(DType::f32, {2}, [&](const Index& end) {
    const auto outward = [&](const Index& k) {
      return select(end[0] < 1, -graph.at(x, k), graph.at(x, k));
    };
    return max(all.over(Op::max, Index(shape.size(), 0), outward), 0);
  });
  const Value grid = graph.map(DType::f32, {2}, [&](const Index& which) {
    const Expr below = graph.at(reaches, {0});
    const Expr span = graph.at(reaches, {1}) + below;
    const Expr step = select(equal(span, 0), 1, span / 255);
    return select(which[0] < 1, step, cast(saturated(below / step, DType::u8), DType::f32));
  });
  const Value scale = graph.map(DType::f32, {}, [&](const Index&) { return graph.at(grid, {0}); });
  const Value zero = graph.map(DType::u8, {}, [&](const Index&) { return graph.at(grid, {1}); });
  const auto quantized = [](const Elements& e) { return saturated(e[0] / e[1], DType::u8, e[2]); };
  return {graph.pointwise(DType::u8, {x, scale, zero}, quantized), scale, zero};
}

void add_quantization(OperatorTable& table) {
  constexpr std::string_view kNote = "Exact. With constant weights it runs on tensor cores.";
  table["QuantizeLinear"] = {lower_quantize};
  table["DequantizeLinear"] = {.lower = lower_dequantize, .takes_four_bits = true};
  table["DynamicQuantizeLinear"] = {lower_dynamic_quantize};
  table["MatMulInteger"] = {
      [](Node& node) { return integer_matmul(node, kIntegerOperands); }, {}, kNote};
  table["ConvInteger"] = {
      [](Node& node) { return integer_conv(node, kIntegerOperands); }, {}, kNote};
  table["QLinearMatMul"] = {
      [](Node& node) { return requantized(node, integer_matmul(node, kQLinearOperands), 1, 0); },
      {},
      kNote};
  table["QLinearConv"] = {[](Node& node) {
                            return requantized(node, integer_conv(node, kQLinearOperands), 0,
                                               node.rank(0) - 2);
                          },
                          {},
                          kNote};
  set_range_use(table, RangeUse::follows,
                {"QuantizeLinear", "DequantizeLinear", "MatMulInteger", "QLinearMatMul"});
  set_range_use(table, RangeUse::minds_padding, {"DynamicQuantizeLinear", "ConvInteger"});
}

}  // namespace dynotune::onnx
