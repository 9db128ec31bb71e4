#pragma once

#include <random>

#include "ir/graph.h"
#include "ir/transform.h"

namespace dynotune::test {

inline Tensor random_tensor(DType type, const Shape& shape, unsigned seed, double scale = 1) {
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<double> uniform(-scale, scale);
  Tensor tensor(type, shape);
  for (std::int64_t at = 0; at < tensor.count(); ++at) tensor.set_real(at, uniform(random));
  return tensor;
}

/// Builds networks a primitive at a time, as exporters spell them.
class Layers {
 public:
  using Value = ir::Value;
  using Elements = std::vector<ir::Expr>;

  ir::Graph graph;
  TensorMap inputs;

  Value input(const std::string& name, const Shape& shape) {
    inputs[name] = random_tensor(DType::f32, shape, graph.size());
    return graph.input(name, DType::f32, shape);
  }
  Value weight(const Shape& shape, double scale = 0.2) {
    return graph.constant(random_tensor(DType::f32, shape, graph.size(), scale));
  }
  Layers& finish(Value value) {
    graph.add_output({"y", value});
    return *this;
  }

  Value apply(ir::Op op, Value x) {
    return graph.pointwise(DType::f32, {x},
                           [op](const Elements& e) { return ir::unary(op, e[0]); });
  }
  Value apply(ir::Op op, Value a, Value b) {
    return graph.pointwise(DType::f32, {a, b},
                           [op](const Elements& e) { return ir::binary(op, e[0], e[1]); });
  }
  Value apply(ir::Op op, Value x, double number) {
    return apply(op, x, graph.constant(Tensor::of_reals(DType::f32, {}, {number})));
  }

  /// Over the last `axes` axes, which are kept.
  Value mean(Value x, int axes = 1) {
    Shape shape = graph.shape(x);
    const Shape reduced(shape.end() - axes, shape.end());
    std::fill(shape.end() - axes, shape.end(), 1);
    return graph.map(DType::f32, shape, [&](ir::Index index) {
      return ir::reduce(ir::Op::add, reduced,
                        [&](const ir::Index& within) {
                          std::ranges::copy(within, index.end() - axes);
                          return graph.at(x, index);
                        }) /
             static_cast<double>(element_count(reduced));
    });
  }

  Value norm(Value x, int axes = 1) {
    using enum ir::Op;
    const Value centred = apply(sub, x, mean(x, axes));
    const Value deviation = apply(sqrt, apply(add, mean(apply(pow, centred, 2.0), axes), 1e-5));
    const Shape row{graph.shape(x).back()};
    return apply(add, apply(mul, apply(div, centred, deviation), weight(row, 1)), weight(row));
  }

  Value gelu(Value x) {
    using enum ir::Op;
    return apply(mul, apply(mul, x, apply(add, apply(erf, apply(div, x, 1.41421356)), 1.0)), 0.5);
  }

  Value linear(const std::string& name, Value x, std::int64_t columns) {
    graph.set_origins({name});
    const Value product = graph.matmul(x, weight({graph.shape(x).back(), columns}));
    graph.set_origins({name + "/after"});
    return apply(ir::Op::add, product, weight({columns}));
  }

  Value conv(const std::string& name, Value x, std::int64_t filters, std::int64_t window,
             std::int64_t groups = 1, std::int64_t stride = 1) {
    graph.set_origins({name});
    const Shape pads(2, window / 2);
    const Value result =
        graph.conv(x, weight({filters, graph.shape(x)[1] / groups, window, window}),
                   {{stride, stride}, {1, 1}, pads, pads, groups});
    graph.set_origins({name + "/after"});
    return apply(ir::Op::add, result, weight({filters, 1, 1}));
  }

  /// `x` is [batch, tokens, width], and `mask` is added to the scores.
  Value attention(Value x, std::int64_t heads, Value mask) {
    const Shape shape = graph.shape(x);
    const auto split = [&](const std::string& name, const std::vector<int>& order) {
      return graph.transpose(
          graph.reshape(linear(name, x, shape[2]), {shape[0], shape[1], heads, shape[2] / heads}),
          order);
    };
    const Value query = apply(ir::Op::mul, split("q", {0, 2, 1, 3}), 0.35);
    const Value key = apply(ir::Op::mul, split("k", {0, 2, 3, 1}), 0.35);
    const Value value = split("v", {0, 2, 1, 3});
    graph.set_origins({"scores"});
    const Value weights = graph.softmax(apply(ir::Op::add, graph.matmul(query, key), mask), 3);
    return graph.reshape(graph.transpose(graph.matmul(weights, value), {0, 2, 1, 3}), shape);
  }
};

/// A post-norm block whose mask comes from one for the queries and one for the keys.
inline Layers transformer_block(std::int64_t tokens = 8) {
  Layers net;
  ir::Value x = net.input("x", {2, tokens, 64});
  const ir::Value mask = net.apply(ir::Op::min, net.input("keys", {2, 1, 1, tokens}),
                                   net.input("queries", {1, 1, tokens, 1}));
  x = net.norm(net.apply(ir::Op::add, net.linear("out", net.attention(x, 2, mask), 64), x));
  x = net.norm(
      net.apply(ir::Op::add, net.linear("down", net.gelu(net.linear("up", x, 128)), 64), x));
  return net.finish(x);
}

/// A norm whose result is stored twice: as a residual, and after a function as an operand.
inline Layers norm_with_two_readers(std::int64_t rows, std::int64_t width) {
  Layers net;
  const ir::Value normed = net.norm(net.input("x", {rows, width}));
  const ir::Value product = net.linear("fc", net.apply(ir::Op::tanh, normed), width);
  return net.finish(net.apply(ir::Op::add, product, normed));
}

inline Layers norm_over_pixels() {
  Layers net;
  return net.finish(net.norm(net.conv("conv", net.input("x", {2, 3, 37, 41}), 8, 1), 2));
}

/// ConvNeXt's: the products are channels-last, and the scale and the residual are not.
inline Layers permuted_block() {
  using enum ir::Op;
  Layers net;
  const ir::Value x = net.apply(tanh, net.conv("stem", net.input("x", {2, 3, 9, 14}), 24, 1));
  const ir::Value pixels = net.graph.transpose(net.conv("depthwise", x, 24, 7, 24), {0, 2, 3, 1});
  const ir::Value mixed =
      net.graph.transpose(net.linear("mix", net.norm(pixels), 24), {0, 3, 1, 2});
  const ir::Value sum = net.apply(add, net.apply(mul, mixed, net.weight({24, 1, 1})), x);
  return net.finish(net.conv("head", sum, 8, 3));
}

/// An inverted residual with squeeze-excite, after a stem.
inline Layers mobile_block() {
  using enum ir::Op;
  Layers net;
  const auto silu = [&](ir::Value x) { return net.apply(mul, x, net.apply(sigmoid, x)); };
  const ir::Value stem =
      net.apply(tanh, net.conv("stem", net.input("x", {2, 3, 10, 10}), 8, 3, 1, 2));
  const ir::Value wide =
      silu(net.conv("depthwise", silu(net.conv("expand", stem, 16, 1)), 16, 3, 16));
  const ir::Value gate = net.apply(
      sigmoid, net.conv("excite", silu(net.conv("squeeze", net.mean(wide, 2), 4, 1)), 16, 1));
  return net.finish(net.apply(add, net.conv("project", net.apply(mul, wide, gate), 8, 1), stem));
}

/// Each layer reads all that came before it.
inline Layers dense_block() {
  Layers net;
  std::vector<ir::Value> parts{net.conv("stem", net.input("x", {2, 3, 6, 6}), 16, 3)};
  for (const char* name : {"first", "second"})
    parts.push_back(net.conv(name, net.graph.concat(parts, 1), 16, 3));
  return net.finish(net.conv("head", net.graph.concat(parts, 1), 8, 1));
}

/// A gated layer from one product, then a pixel shuffle.
inline Layers gated_upsampling() {
  Layers net;
  const ir::Value both = net.conv("gated", net.input("x", {1, 3, 4, 4}), 32, 1);
  const ir::Value gate = net.apply(ir::Op::sigmoid, net.graph.slice(both, 1, 16, 16));
  const ir::Value deep =
      net.conv("widen", net.apply(ir::Op::mul, net.graph.slice(both, 1, 0, 16), gate), 32, 3);
  const ir::Value cells =
      net.graph.transpose(net.graph.reshape(deep, {8, 2, 2, 4, 4}), {0, 3, 1, 4, 2});
  return net.finish(net.conv("head", net.graph.reshape(cells, {1, 8, 8, 8}), 8, 3));
}

inline Layers resized_convolution(const Shape& factors, std::int64_t window) {
  Layers net;
  const ir::Value small = net.conv("stem", net.input("x", {2, 3, 4, 5}), 8, 1);
  const ir::Value large =
      net.graph.map(DType::f32, {2, 8, 4 * factors[0], 5 * factors[1]}, [&](const ir::Index& at) {
        return net.graph.at(small, {at[0], at[1], ir::floor_div(at[2], factors[0]),
                                    ir::floor_div(at[3], factors[1])});
      });
  return net.finish(net.conv("wide", large, 8, window));
}

inline double relative_l2(const Tensor& got, const Tensor& wanted) {
  double error = 0;
  double norm = 0;
  for (std::int64_t at = 0; at < wanted.count(); ++at) {
    error += std::pow(got.real(at) - wanted.real(at), 2);
    norm += std::pow(wanted.real(at), 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace dynotune::test
