#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine_properties/model_grower.h"

namespace dynotune::properties {
namespace {

std::string activation(ModelGrower& g, const Activation& x) {
  ModelBuilder& b = g.builder();
  if (g.one_in(6)) return b.node("Mul", {x.name, b.node("Sigmoid", {x.name})});
  if (g.one_in(8)) return b.node("Clip", {x.name, b.scalar(-0.5), b.scalar(0.7)});
  if (g.one_in(8)) return b.node("Gelu", {x.name}, {{"approximate", "tanh"}});
  return b.node(g.any_of({"Relu", "Relu", "Gelu", "Tanh", "Sigmoid", "Erf", "Neg", "Abs", "Elu",
                          "LeakyRelu", "HardSwish", "Softplus", "Sin"}),
                {x.name});
}

std::string arithmetic(ModelGrower& g, const Activation& x) {
  ModelBuilder& b = g.builder();
  const std::string other = g.companion(x.shape);
  if (g.one_in(8)) {
    return b.node("Div", {x.name, b.node("Add", {b.node("Abs", {other}), b.scalar(1)})});
  }
  if (g.one_in(8)) {
    return b.node("Where", {b.node("Less", {g.random_input(x.shape), b.scalar(0)}), x.name, other});
  }
  const char* type = g.any_of({"Add", "Add", "Sub", "Mul", "Max", "Min"});
  return g.one_in(2) ? b.node(type, {x.name, other}) : b.node(type, {other, x.name});
}

std::string transposed(ModelGrower& g, const Activation& x) {
  if (x.rank() < 2) return {};
  Shape order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int k = 1; k < x.rank(); ++k) std::swap(order[k], order[g.below(k + 1)]);
  return g.builder().node("Transpose", {x.name}, {{"perm", order}});
}

std::string reshaped(ModelGrower& g, const Activation& x) {
  Shape shape(1 + g.below(4), 1);
  for (std::int64_t rest = element_count(x.shape), factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) shape[g.below(std::ssize(shape))] *= factor;
  }
  return g.builder().node("Reshape", {x.name, g.builder().integers(shape)});
}

/// Changes the length of one axis.
std::string along_an_axis(ModelGrower& g, const Activation& x) {
  if (x.rank() == 0) return {};
  ModelBuilder& b = g.builder();
  const int axis = g.below(x.rank());
  const std::int64_t size = x.shape[axis];
  switch (g.below(5)) {
    case 0: {
      const int step = g.any_of({1, 1, 2, -1});
      return b.node("Slice", {x.name, b.integers({g.below(size)}), b.integers({step * 1000000}),
                              b.integers({axis}), b.integers({step})});
    }
    case 1:
      return b.node("Concat", {x.name, b.node("Mul", {x.name, g.companion(x.shape)})},
                    {{"axis", axis}});
    case 2:
      return b.node(
          "Pad",
          {x.name, b.integers({g.below(size) % 3, g.below(size) % 3}), "", b.integers({axis})},
          {{"mode", g.any_of({"constant", "edge", "reflect"})}});
    case 3: {
      Tensor places(DType::i64, {g.size()});
      for (std::int64_t k = 0; k < places.count(); ++k)
        places.set_integer(k, g.below(2 * size) - size);
      return b.node("Gather", {x.name, g.one_in(2) ? g.input(places) : b.constant(places)},
                    {{"axis", axis}});
    }
    default:
      const std::string sums =
          b.node("CumSum", {x.name, b.constant(Tensor::of_integers(DType::i64, {}, {axis}))});
      return b.node("Div", {sums, b.scalar(static_cast<double>(size))});
  }
}

std::string reduced(ModelGrower& g, const Activation& x) {
  ModelBuilder& b = g.builder();
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (g.one_in(2)) axes.push_back(axis);
  }
  if (axes.empty()) return {};
  const int keeps = g.below(4) > 0 ? 1 : 0;
  const std::string total = b.node(g.any_of({"ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin"}),
                                   {x.name, b.integers(axes)}, {{"keepdims", keeps}});
  return keeps == 1 && g.one_in(2) ? b.node("Sub", {x.name, total}) : total;
}

std::string normalised(ModelGrower& g, const Activation& x) {
  if (x.rank() == 0) return {};
  ModelBuilder& b = g.builder();
  const int axis = g.one_in(3) ? g.below(x.rank()) : x.rank() - 1;
  if (g.one_in(3)) return b.node(g.any_of({"Softmax", "LogSoftmax"}), {x.name}, {{"axis", axis}});
  if (x.rank() > 2 && g.one_in(3)) {
    return b.node("InstanceNormalization", {x.name, g.weight({x.shape[1]}), g.weight({x.shape[1]})},
                  {{"epsilon", 0.1}});
  }
  const Shape row(x.shape.begin() + axis, x.shape.end());
  return b.node("LayerNormalization", {x.name, g.weight(row), g.weight(row)},
                {{"axis", axis}, {"epsilon", 0.1}});
}

std::string linear(ModelGrower& g, const std::string& x, std::int64_t depth, std::int64_t width) {
  const std::string product =
      g.builder().node("MatMul", {x, g.weight({depth, width}, 1.7 / std::sqrt(depth))});
  return g.one_in(3) ? product : g.builder().node("Add", {product, g.weight({width})});
}

std::string multiplied(ModelGrower& g, const Activation& x) {
  if (x.rank() == 0 || x.shape.back() > 300) return {};
  ModelBuilder& b = g.builder();
  const std::int64_t depth = x.shape.back();
  const std::int64_t width = g.size();
  if (x.rank() == 2 && g.one_in(2)) {
    return b.node("Gemm", {x.name, g.weight({width, depth}), g.companion({x.shape[0], width})},
                  {{"transB", 1}, {"alpha", 1.7 / std::sqrt(depth)}});
  }
  if (x.rank() < 2 || !g.one_in(4)) return linear(g, x.name, depth, width);
  Shape right = x.shape;
  right.end()[-2] = depth;
  right.back() = width;
  if (g.one_in(2) && x.rank() > 2) right[0] = 1;
  return b.node("Div",
                {b.node("MatMul", {x.name, g.random_input(right)}), b.scalar(std::sqrt(depth))});
}

std::string attention(ModelGrower& g, const Activation& x) {
  if (x.rank() != 3 || x.shape[0] * x.shape[1] > 40 || x.shape[2] > 64) return {};
  ModelBuilder& b = g.builder();
  const std::int64_t tokens = x.shape[1];
  const std::int64_t heads = 1 + g.below(2);
  const std::int64_t head = g.any_of({5, 8, 16, 32, 64});
  const auto project = [&](const Shape& order) {
    const std::string split = b.node(
        "Reshape", {linear(g, x.name, x.shape[2], heads * head), b.integers({0, 0, heads, head})});
    return b.node("Transpose", {split}, {{"perm", order}});
  };
  std::string scores = b.node("MatMul", {project({0, 2, 1, 3}), project({0, 2, 3, 1})});
  scores = b.node("Div", {scores, b.scalar(std::sqrt(head))});
  if (const int kind = g.below(4); kind > 0) {
    Tensor mask(DType::f32, kind == 1 ? Shape{tokens, tokens} : Shape{x.shape[0], 1, 1, tokens});
    const double hidden = g.any_of<double>({-1e4, -3.4028234e38, -INFINITY});
    for (std::int64_t k = 0; k < mask.count(); ++k) {
      const bool hides = kind == 1 ? k % tokens > k / tokens : k % tokens > 0 && g.one_in(3);
      mask.set_real(k, hides ? hidden : 0);
    }
    scores = b.node("Add", {scores, kind == 1 ? b.constant(mask) : g.input(mask)});
  }
  if (g.one_in(4)) scores = b.node("Add", {scores, g.weight({heads, tokens, tokens})});
  const std::string mixed = b.node("MatMul", {b.node("Softmax", {scores}), project({0, 2, 1, 3})});
  return b.node("Reshape", {b.node("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}),
                            b.integers({0, 0, -1})});
}

std::map<std::string, Attribute> window_attributes(ModelGrower& g, const Activation& x,
                                                   Shape& window) {
  const std::int64_t side = g.any_of({1, 2, 3, 3, 3});
  Shape strides(x.rank() - 2, g.any_of({1, 1, 2}));
  Shape pads(2 * strides.size());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    window.push_back(g.one_in(8) ? 1 : side);
    const bool must_pad = x.shape[axis + 2] < window.back();
    pads[axis] = pads[axis + strides.size()] = window.back() / 2;
    if (!must_pad && g.one_in(4)) pads[g.one_in(2) ? axis : axis + strides.size()] = 0;
  }
  return {{"kernel_shape", window}, {"strides", strides}, {"pads", pads}};
}

std::string convolved(ModelGrower& g, const Activation& x) {
  if (x.rank() < 3 || x.shape[1] > 64) return {};
  const int channels = static_cast<int>(x.shape[1]);
  const int groups = g.one_in(5) ? channels : g.one_in(5) ? std::gcd(channels, 4) : 1;
  Shape filters;
  auto attributes = window_attributes(g, x, filters);
  attributes["group"] = groups;
  filters.insert(filters.begin(),
                 {groups == 1 ? g.size() : groups * (1 + g.below(2)), channels / groups});
  const std::string weights =
      g.weight(filters, 1.7 / std::sqrt(element_count(filters) / filters[0]));
  return g.builder().node("Conv", {x.name, weights, g.one_in(3) ? "" : g.weight({filters[0]})},
                          attributes);
}

std::string pooled(ModelGrower& g, const Activation& x) {
  if (x.rank() < 3) return {};
  ModelBuilder& b = g.builder();
  if (g.one_in(4)) return b.node("Mul", {x.name, b.node("GlobalAveragePool", {x.name})});
  if (g.one_in(4)) {
    Shape larger = x.shape;
    larger.back() *= 2;
    return b.node("Resize", {x.name, "", "", b.integers(larger)},
                  {{"mode", g.any_of({"nearest", "linear"})}});
  }
  Shape window;
  const auto attributes = window_attributes(g, x, window);
  return b.node(g.any_of({"MaxPool", "AveragePool"}), {x.name}, attributes);
}

/// Each part follows from the last or from all before it, as in a dense block. Some are split
/// first, or joined twice.
std::string concatenated(ModelGrower& g, const Activation& x) {
  if (x.rank() < 2 || element_count(x.shape) > 4000) return {};
  ModelBuilder& b = g.builder();
  const bool convolves = x.rank() > 2 && x.shape[1] <= 64 && !g.one_in(3);
  const int axis = convolves ? 1 : x.rank() - 1;
  if (x.shape[axis] > 300) return {};
  const auto layer = [&](const std::string& from, std::int64_t depth, std::int64_t width) {
    if (!convolves) return linear(g, from, depth, width);
    const std::int64_t side = g.any_of({1, 3});
    Shape filters(x.rank(), side);
    filters[0] = width;
    filters[1] = depth;
    return b.node("Conv",
                  {from, g.weight(filters, 1.7 / std::sqrt(element_count(filters) / width))},
                  {{"pads", Shape(2 * filters.size() - 4, side / 2)}});
  };
  const std::int64_t width = g.any_of({3, 4, 8, 8, 16, 16});
  // Along another axis the parts are as wide as each other, so only the last can be read again.
  const int joined_axis = g.one_in(4) ? g.below(x.rank()) : axis;
  const auto join = [&](const std::vector<std::string>& parts) {
    return b.node("Concat", parts, {{"axis", joined_axis}});
  };
  const std::string first = layer(x.name, x.shape[axis], 2 * width);
  std::vector<std::string> parts;
  for (const std::int64_t start : {std::int64_t{0}, width}) {
    parts.push_back(b.node(
        "Slice", {first, b.integers({start}), b.integers({start + width}), b.integers({axis})}));
  }
  if (g.one_in(2)) parts = {layer(parts[0], width, width)};
  for (int more = 1 + g.below(3); more > 0; --more) {
    const bool reads_all = joined_axis == axis && g.one_in(2);
    std::string from = reads_all ? join(parts) : parts.back();
    if (g.one_in(3)) from = b.node("Relu", {from});
    std::string part = layer(from, reads_all ? width * std::ssize(parts) : width, width);
    if (g.one_in(4)) part = b.node("Softmax", {part}, {{"axis", axis}});
    parts.insert(g.one_in(6) ? parts.begin() : parts.end(), part);
  }
  if (g.one_in(5)) parts.push_back(std::string(parts[g.below(std::ssize(parts))]));
  const std::int64_t depth = joined_axis == axis ? width * std::ssize(parts) : width;
  if (g.one_in(4)) parts = {join({parts.begin(), parts.end() - 1}), parts.back()};
  return layer(g.one_in(4) ? b.node("Tanh", {join(parts)}) : join(parts), depth, g.size());
}

}  // namespace

const std::vector<Layer>& all_layers() {
  static const std::vector<Layer> kLayers{
      activation, activation, activation,    arithmetic,    arithmetic,  arithmetic,
      transposed, reshaped,   along_an_axis, along_an_axis, reduced,     normalised,
      normalised, multiplied, multiplied,    attention,     attention,   convolved,
      convolved,  convolved,  pooled,        concatenated,  concatenated};
  return kLayers;
}

}  // namespace dynotune::properties
