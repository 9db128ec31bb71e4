// sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w) - zw * sum(a - za). Tensor cores compute the
// first term, the second's sums are constants, and the third is rare: weights are mostly symmetric.
#include "passes/quantization/code_product.h"

#include <algorithm>

#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/quantization/knobs.h"
#include "passes/quantization/passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Value;

const Knob kMultiplyCodes(rounding_knob(
    "quant:multiply_codes", {"on", "off"},
    "Run a layer between DequantizeLinear nodes on its eight-bit codes, instead of on the floats "
    "that they stand for."));

bool is_zero(const Expr& expr) { return ir::constant_value(expr) == 0.0; }

Expr whole_number(const Expr& zero) {
  return cast(ir::is_converted_code(zero) ? zero.operand(0) : zero, DType::i32);
}

Value stored_codes(ir::Graph& graph, const Decoding& operand, const Shape& shape) {
  return graph.map(operand.type, shape, [&](const Index&) { return operand.code; });
}

/// Kernels pad with code 0. For another zero point, the padding moves from `conv` into the codes.
Value padded_codes(ir::Graph& graph, const Decoding& image, const Shape& inner, ir::Conv& conv) {
  const Shape shape = conv.padded_shape(inner);
  const Value padded = graph.map(image.type, shape, [&](Index at) {
    Expr inside = ir::always();
    for (size_t axis = 2; axis < at.size(); ++axis) {
      at[axis] = at[axis] - conv.pads_before[axis - 2];
      inside = inside && ir::in_range(at[axis], inner[axis]);
    }
    return select(inside, ir::substitute(image.code, at),
                  cast(whole_number(image.zero), image.type));
  });
  conv.pads_before = conv.pads_after = Shape(shape.size() - 2, 0);
  return padded;
}

/// What `product` would give for weights of 1, with one column for each group. At a point of its
/// result.
Expr input_sum(ir::Graph& graph, const ir::Node& product, const Expr& zero) {
  const std::int64_t groups =
      product.as<ir::Conv>() != nullptr ? product.as<ir::Conv>()->groups : 1;
  ir::OperandShapes shapes = graph.input_shapes(product);
  shapes[1][column_axis(product)] = groups;
  const ir::Heavy& operation = *product.as<ir::Heavy>();
  const Value sums = graph.map(DType::i32, operation.result_shape(shapes), [&](const Index&) {
    return operation.element(shapes, [&](int position, const Index& at) {
      if (position == 1) return ir::integer_constant(DType::i32, 1);
      return cast(graph.at(product.inputs[0], at), DType::i32) - ir::substitute(zero, at);
    });
  });
  Index at = ir::axis_variables(product.shape);
  at[1] = ir::floor_div(at[1], product.shape[1] / groups);
  return graph.at(sums, at);
}

/// A layer with weights, whose operands are both dequantised.
std::optional<std::pair<Decoding, Decoding>> coded_operands(const ir::Graph& graph, Value value) {
  const ir::Node& node = graph[value];
  const bool is_layer = node.as<ir::Conv>() != nullptr ||
                        (node.as<ir::MatMul>() != nullptr && node.shape.size() == 2);
  if (!is_layer || node.is_constant || !graph[node.inputs[1]].is_constant) return std::nullopt;
  const auto right = Decoding::of(graph, node.inputs[1]);
  const auto left = right ? Decoding::of(graph, node.inputs[0]) : std::nullopt;
  if (!left || ir::is_code(left->type) != ir::is_code(right->type)) return std::nullopt;
  return std::pair(*left, *right);
}

template <class Wanted>
Replacements multiply_codes_where(ir::Graph& graph, const Wanted& wanted) {
  Replacements replacements;
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<Value>(number);
    const auto operands = coded_operands(graph, value);
    if (!operands || !wanted(graph[value], operands->first.type)) continue;
    const ir::Node product = graph[value];
    if (const auto result = product_of_codes(graph, product, operands->first, operands->second))
      replacements[value] = *result;
  }
  return replacements;
}

}  // namespace

Value column_map(ir::Graph& graph, const ir::Node& product, DType type,
                 const std::function<Expr(const Expr&)>& body) {
  Shape shape(product.shape.size(), 1);
  shape[1] = product.shape[1];
  return graph.map(type, shape, [&](const Index& at) { return body(at[1]); });
}

Expr over_column(const ir::Graph& graph, const ir::Node& product, ir::Op op, const Expr& column,
                 const std::function<Expr(const Index&)>& term) {
  const size_t axis = column_axis(product);
  Shape depth = graph.shape(product.inputs[1]);
  depth[axis] = 1;
  return ir::reduce(op, element_count(depth), [&](const Expr& position) {
    Index at = ir::unflatten(position, depth);
    at[axis] = column;
    return term(at);
  });
}

std::optional<Value> product_of_codes(ir::Graph& graph, const ir::Node& product, Decoding left,
                                      Decoding right) {
  const ir::OperandShapes shapes = graph.input_shapes(product);
  // Rows or images may have their own, and so may columns.
  if ((left.zero * left.scale)->free_variables > 1 ||
      ((right.zero * right.scale)->free_variables & ~(1ULL << column_axis(product))) != 0 ||
      element_count(shapes[1]) / product.shape[1] > kDeepestSum) {
    return std::nullopt;
  }
  if (right.type == DType::u8) right = right.flipped();
  const bool are_integers = ir::is_code(left.type);
  graph.set_origins(product.origins);
  ir::Node sums = product;
  sums.type = are_integers ? DType::i32 : DType::f32;
  sums.inputs = {stored_codes(graph, left, shapes[0]), stored_codes(graph, right, shapes[1])};
  if (product.as<ir::Conv>() != nullptr && !is_zero(left.zero)) {
    ir::Conv conv = *product.as<ir::Conv>();
    sums.inputs[0] = padded_codes(graph, left, shapes[0], conv);
    sums.operation = conv;
  }

  const Index at = ir::axis_variables(product.shape);
  const auto of_column = [&](const Expr& expr) {
    return ir::substitute(expr, Index(shapes[1].size(), at[1]));
  };
  Expr total = graph.at(graph.add(sums), at);
  const Expr left_zero = whole_number(left.zero);
  if (!is_zero(left.zero)) {
    const Value weight_sums = column_map(graph, product, sums.type, [&](const Expr& column) {
      return over_column(graph, product, ir::Op::add, column, [&](const Index& weight) {
        return cast(graph.at(sums.inputs[1], weight), sums.type);
      });
    });
    total = total - left_zero * graph.broadcast_at(weight_sums, at);
  }
  if (!is_zero(right.zero))
    total = total - whole_number(of_column(right.zero)) * input_sum(graph, sums, left_zero);
  if (!are_integers && left.scale->op == ir::Op::constant) {
    const auto both = [&](const Expr&) { return of_column(right.scale) * left.scale; };
    total = total * graph.broadcast_at(column_map(graph, product, DType::f32, both), at);
  } else if (is_float(product.type)) {
    total = cast(total, DType::f32) * of_column(right.scale) * left.scale;
  }
  return graph.map(product.type, product.shape, [&](const Index&) { return total; }, product.valid);
}

Replacements multiply_integers(ir::Graph& graph) {
  const int count = graph.size();
  Replacements replacements = multiply_codes_where(graph, [](const ir::Node& node, DType type) {
    return node.type == DType::i32 && ir::is_code(type);
  });
  for (int number = 0; number < count; ++number) {
    const auto value = static_cast<Value>(number);
    if (!graph[value].is_heavy() || graph.type(value) != DType::i32 || replacements.contains(value))
      continue;
    const ir::Node product = graph[value];
    const Expr element = by_value(graph, product, graph.element(product));
    graph.set_origins(product.origins);
    replacements[value] = graph.map(
        product.type, product.shape, [&](const Index&) { return element; }, product.valid);
  }
  return replacements;
}

Replacements multiply_dequantized(ir::Graph& graph, const Target& target, Choices& choices) {
  const bool has_fp8 = std::ranges::count(target.precisions, Precision::fp8) > 0;
  return multiply_codes_where(graph, [&](const ir::Node& node, DType type) {
    return ir::arithmetic_type(node.type) == DType::f32 &&
           (ir::is_code(type) || (has_fp8 && suits(Precision::fp8, graph, node))) &&
           choices.on(kMultiplyCodes, site_of(node));
  });
}

}  // namespace dynotune::passes
