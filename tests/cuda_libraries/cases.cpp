#include <fmt/format.h>

#include "cuda_libraries/layer.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using Role = ir::Buffer::Role;
constexpr std::array kPrecisions{Precision::fp32, Precision::tf32, Precision::fp16,
                                 Precision::bf16};

Operand activations(Layer& layer, DType type, const Shape& shape,
                    const std::vector<int>& order = {}) {
  return {shape, type, layer.tensor(Role::scratch, type, shape, order)};
}

/// [2, 4, depth] by weights [depth, columns] that the batch shares.
Expr linear(Layer& layer, Precision precision, DType type, int depth = 32, int columns = 16) {
  const DType stored = type == DType::f8e4m3 ? type : DType::f32;
  return layer.matmul(
      precision, activations(layer, type, {2, 4, depth}),
      {{2, depth, columns}, type, layer.tensor(Role::weight, stored, {1, depth, columns})});
}

ir::Conv geometry(size_t axes, int stride, int pad, int groups = 1) {
  return {Shape(axes, stride), Shape(axes, 1), Shape(axes, pad), Shape(axes, pad), groups};
}

struct Cases : std::vector<Case> {
  Layer& add(const std::string& name, size_t steps = 1) {
    return emplace_back(Case{.name = name, .steps = steps}).layer;
  }
};

void add_linear_layers(Cases& cases) {
  for (const Precision precision : kPrecisions) {
    const DType type = operand_type(precision);
    Layer& layer = cases.add(fmt::format("bias, residual and ReLU in {}", name_of(precision)));
    const Expr sum = linear(layer, precision, type) * 0.5;
    layer.store(
        ir::max(sum + layer.per_channel(2) + layer.tensor(Role::scratch, type, {2, 4, 16}), 0),
        type);
  }
  Layer* layer = &cases.add("a wide result");
  Expr x = linear(*layer, Precision::fp16, DType::f16);
  layer->store(x + layer->per_channel(2) + layer->tensor(Role::scratch, DType::f32, {2, 4, 16}),
               DType::f32);

  layer = &cases.add("exact GELU", 2);
  x = linear(*layer, Precision::fp16, DType::f16);
  x = x + layer->per_channel(2);
  layer->store(x * 0.5 * (1 + ir::unary(ir::Op::erf, x * std::sqrt(0.5))), DType::f16);

  for (const DType type : {DType::i8, DType::u8}) {
    layer = &cases.add(fmt::format("codes in {}", name_of(type)), type == DType::i8 ? 2 : 3);
    const Operand left = activations(*layer, type, {24, 48});
    x = layer->matmul(Precision::int8, left,
                      {{48, 21}, DType::i8, layer->tensor(Role::weight, DType::i8, {48, 21})});
    layer->store(cast(x, DType::f32) * layer->per_channel(1), DType::f32);
  }

  layer = &cases.add("odd sizes");
  x = linear(*layer, Precision::fp16, DType::f16, 13, 5);
  layer->store(x + layer->per_channel(2), DType::f16);

  layer = &cases.add("one column of depth one");
  x = linear(*layer, Precision::fp32, DType::f32, 1, 1);
  layer->store(x + layer->per_channel(2), DType::f32);

  for (const bool per_column : {false, true}) {
    layer = &cases.add(per_column ? "fp8 with a scale per column" : "fp8");
    x = linear(*layer, Precision::fp16, DType::f8e4m3);
    x = x * (per_column ? layer->per_channel(2) : Expr(0.25));
    layer->store(x + layer->per_channel(2), DType::f16);
  }
  layer = &cases.add("fp8 of odd sizes", 3);
  layer->store(linear(*layer, Precision::fp16, DType::f8e4m3, 20, 5) * 0.25, DType::f16);
}

void add_batched_products(Cases& cases) {
  const auto add = [&](const char* name, size_t steps, const std::vector<int>& left,
                       const std::vector<int>& right, const std::vector<int>& result) {
    Layer& layer = cases.add(name, steps);
    layer.store(layer.matmul(Precision::fp32, activations(layer, DType::f32, {2, 3, 4, 8}, left),
                             activations(layer, DType::f32, {2, 3, 8, 5}, right)),
                DType::f32, result);
  };
  add("batches", 1, {}, {}, {});
  add("transposed batches", 1, {0, 1, 3, 2}, {0, 1, 3, 2}, {});
  add("interleaved heads", 3, {0, 2, 1, 3}, {}, {0, 2, 1, 3});

  Layer& layer = cases.add("a slice shared by the batch");
  const Expr whole = layer.tensor(Role::scratch, DType::f32, {1, 4, 11});
  const ir::Index at = ir::axis_variables({3, 4, 8});
  const Operand slice{{3, 4, 8}, DType::f32, ir::substitute(whole, {at[0], at[1], at[2] + 3})};
  layer.store(layer.matmul(Precision::fp32, slice, activations(layer, DType::f32, {3, 8, 5})),
              DType::f32);
}

/// With a bias and ReLU; `stored` is the input's type, and an fp32 one lies in planes.
Layer& add_conv(Cases& cases, const std::string& name, size_t steps, Precision precision,
                const ir::Conv& conv, const Shape& input, const Shape& weights,
                bool image = false) {
  Layer& layer = cases.add(name, steps);
  const DType type = operand_type(precision);
  const std::vector<int> last = channels_last(input.size());
  const Expr pixels = image ? layer.tensor(Role::input, DType::f32, input)
                            : layer.tensor(Role::scratch, type, input, last);
  const Expr sum = layer.conv(precision, conv, {input, type, pixels}, weights);
  layer.store(ir::max(sum + layer.per_channel(1), 0), type, last);
  return layer;
}

}  // namespace

std::vector<Case> product_cases() {
  Cases cases;
  add_linear_layers(cases);
  add_batched_products(cases);
  constexpr Precision kHalf = Precision::fp16;
  add_conv(cases, "1x1", 1, kHalf, geometry(2, 1, 0), {2, 16, 3, 2}, {8, 16, 1, 1});
  add_conv(cases, "strided 1x1", 2, kHalf, geometry(2, 2, 0), {2, 8, 5, 4}, {8, 8, 1, 1});
  add_conv(cases, "image patches", 2, kHalf, geometry(2, 4, 0), {1, 3, 8, 8}, {8, 3, 4, 4}, true);
  add_conv(cases, "padded patches", 2, kHalf, geometry(2, 2, 1), {1, 8, 3, 3}, {5, 8, 2, 2});
  return cases;
}

std::vector<Case> convolution_cases() {
  Cases cases;
  for (const Precision precision : kPrecisions) {
    const DType type = operand_type(precision);
    Layer& layer = cases.add(fmt::format("a residual block in {}", name_of(precision)));
    const Shape shape{1, 8, 4, 3};
    const Expr sum = layer.conv(precision, geometry(2, 1, 1),
                                activations(layer, type, shape, channels_last(4)), {8, 8, 3, 3});
    const Expr residual = layer.tensor(Role::scratch, type, shape, channels_last(4));
    layer.store(ir::max(sum + layer.per_channel(1) + residual, 0), type, channels_last(4));
  }
  constexpr Precision kHalf = Precision::fp16;
  add_conv(cases, "a stem", 2, kHalf, geometry(2, 2, 1), {1, 3, 6, 6}, {8, 3, 3, 3}, true);
  add_conv(cases, "depthwise", 1, kHalf, geometry(2, 1, 1, 8), {2, 8, 3, 3}, {8, 1, 3, 3});
  add_conv(cases, "groups", 1, Precision::fp32, geometry(2, 1, 1, 2), {1, 8, 3, 3}, {4, 4, 3, 3});
  add_conv(cases, "one axis", 1, kHalf, {{1}, {2}, {2}, {2}}, {2, 8, 6}, {8, 8, 3});
  add_conv(cases, "three axes", 1, kHalf, geometry(3, 1, 0), {1, 8, 3, 3, 3}, {8, 8, 2, 2, 2});
  add_conv(cases, "uneven pads", 2, kHalf, {{2, 2}, {1, 1}, {0, 1}, {1, 0}}, {1, 8, 4, 4},
           {8, 8, 3, 3});

  Layer* layer = &cases.add("planes");
  Expr x = layer->conv(Precision::fp32, geometry(2, 1, 1),
                       activations(*layer, DType::f32, {2, 3, 3, 3}), {4, 3, 3, 3});
  layer->store(x + layer->per_channel(1), DType::f32);

  layer = &cases.add("SiLU", 2);
  x = layer->conv(kHalf, geometry(2, 1, 1),
                  activations(*layer, DType::f16, {1, 8, 3, 3}, channels_last(4)), {8, 8, 3, 3});
  x = x + layer->per_channel(1);
  layer->store(x * ir::unary(ir::Op::sigmoid, x), DType::f16, channels_last(4));
  return cases;
}

}  // namespace dynotune::cuda
