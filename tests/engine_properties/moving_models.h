#pragma once

#include <cmath>

#include "engine_properties/support.h"

// Small networks that concatenate, shuffle and gate.
namespace dynotune::properties {

/// A tensor with its channels, or its width.
struct Wide {
  std::string name;
  std::int64_t width = 0;
};

class Mover {
 public:
  ModelBuilder builder;
  TensorMap inputs;

  Wide image(std::int64_t channels, std::int64_t side = 12) {
    inputs["x"] = random_floats({2, 8, side, side}, random_);
    return conv({builder.input("x", {2, 8, side, side}), 8}, channels, 1);
  }
  Wide tokens(std::int64_t width, std::int64_t count = 24) {
    inputs["x"] = random_floats({2, count, 32}, random_);
    return linear({builder.input("x", {2, count, 32}), 32}, width);
  }
  std::string weight(const Shape& shape, double scale = 1) {
    return builder.constant(random_floats(shape, random_, scale));
  }
  Wide apply(const std::string& type, const Wide& x, std::vector<std::string> more = {},
             const std::map<std::string, Attribute>& attributes = {}) {
    more.insert(more.begin(), x.name);
    return {builder.node(type, more, attributes), x.width};
  }
  Wide conv(const Wide& x, std::int64_t filters, std::int64_t side) {
    const std::string weights =
        weight({filters, x.width, side, side}, 2.0 / side / std::sqrt(x.width));
    return apply("LeakyRelu", apply("Conv", {x.name, filters}, {weights, weight({filters})},
                                    {{"pads", Shape(4, side / 2)}}));
  }
  Wide linear(const Wide& x, std::int64_t width) {
    return apply("MatMul", {x.name, width}, {weight({x.width, width}, 2 / std::sqrt(x.width))});
  }
  Wide pool(const Wide& x) {
    return apply("MaxPool", x, {}, {{"kernel_shape", Shape(2, 3)}, {"pads", Shape(4, 1)}});
  }
  /// Its width is still that of `x`.
  Wide slice(const Wide& x, int axis, std::int64_t first, std::int64_t count) {
    return apply(
        "Slice", x,
        {builder.integers({first}), builder.integers({first + count}), builder.integers({axis})});
  }
  Wide channels(const Wide& x, std::int64_t first, std::int64_t count) {
    return {slice(x, 1, first, count).name, count};
  }
  Wide reshape(const Wide& x, const Shape& shape) {
    return apply("Reshape", x, {builder.integers(shape)});
  }
  /// With `widens`, the axis is the one that a Wide counts.
  Wide join(const std::vector<Wide>& parts, int axis = 1, bool widens = true) {
    std::vector<std::string> names;
    std::int64_t width = 0;
    for (const Wide& part : parts) {
      names.push_back(part.name);
      width += part.width;
    }
    return {builder.node("Concat", names, {{"axis", axis}}), widens ? width : parts[0].width};
  }
  Wide doubled(const Wide& x, const std::string& mode) {
    return apply("Resize", x, {"", builder.constant(floats({4}, {1, 1, 2, 2}))}, {{"mode", mode}});
  }

 private:
  std::mt19937 random_;
};

struct Move {
  std::string name;
  /// The steps of a GPU's plan that are neither a product's own kernel nor a reduction.
  int maps = 0;
  std::function<Wide(Mover&)> make;
  std::string route;

  Mover model() const {
    Mover mover;
    mover.builder.output("y", make(mover).name);
    return mover;
  }
};

const std::vector<Move>& all_moves();

}  // namespace dynotune::properties
