#include "engine_properties/ranged_models.h"

#include <cmath>

#include "engine_properties/support.h"

namespace dynotune::properties {
namespace {

using Name = std::string;

/// Each layer leaves `x` with the rank and the width that it had.
class RangedGrower {
 public:
  RangedGrower(unsigned seed, Shape least, Shape most, std::int64_t width)
      : random_(seed), model_{.least = std::move(least), .most = std::move(most)}, width_(width) {
    Shape declared = model_.most;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (model_.least[axis] != declared[axis]) declared[axis] = -1;
    }
    x_ = b_.input("x", declared);
  }

  RangedModel finish() {
    b_.output("y", x_);
    return std::move(model_);
  }

  void attend() {
    const std::int64_t depth = width_ / 2;
    const auto heads = [&](const Shape& order) {
      const Name shape = coin() ? b_.integers({0, 0, 2, depth})
                                : joined({size(0), size(1), b_.integers({-1, depth})});
      return b_.node("Transpose", {b_.node("Reshape", {linear(x_), shape})}, {{"perm", order}});
    };
    const Name queries = heads({0, 2, 1, 3});
    Name scores = b_.node("Mul", {b_.node("MatMul", {queries, heads({0, 2, 3, 1})}),
                                  b_.scalar(1 / std::sqrt(depth))});
    if (coin()) {
      const Name places = positions(1);
      const Name is_later =
          b_.node("Less", {b_.node("Unsqueeze", {places, b_.integers({1})}), places});
      scores = b_.node("Where", {is_later, b_.scalar(-1e4), scores});
    }
    const Name weights = b_.node("Softmax", {scores});
    const Name mixed = b_.node("MatMul", {weights, heads({0, 2, 1, 3})});
    const Name merged = b_.node(
        "Reshape",
        {b_.node("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}), b_.node("Shape", {x_})});
    x_ = b_.node("Add", {x_, linear(merged)});
  }

  void feed_forward() {
    const Name rows = b_.node("Reshape", {x_, b_.integers({-1, width_})});
    const Name hidden = b_.node(
        "Gelu", {b_.node("Gemm", {rows, weight({width_, 2 * width_}), weight({2 * width_})})});
    const Name result = b_.node("Gemm", {hidden, weight({2 * width_, width_})});
    x_ = b_.node("Add", {x_, b_.node("Reshape", {result, b_.node("Shape", {x_})})});
  }

  void normalise() {
    x_ = b_.node("LayerNormalization", {x_, weight({width_}, 1), weight({width_})},
                 {{"epsilon", 0.1}});
  }

  void convolve(std::int64_t taps, std::int64_t stride) {
    const std::int64_t pad = taps / 2;
    const Name y =
        b_.node("Conv",
                {x_, weight({width_, width_, taps, taps}, 1.5 / taps / std::sqrt(width_)),
                 weight({width_})},
                {{"pads", Shape(4, pad)}, {"strides", Shape(2, stride)}});
    x_ = b_.node("Relu", {stride == 1 && coin() ? b_.node("Add", {y, x_}) : y});
  }

  void grow_sequence() {
    const std::vector<std::function<void()>> layers{
        [&] { attend(); },
        [&] { feed_forward(); },
        [&] { normalise(); },
        [&] {
          x_ = b_.node("Add", {x_, b_.node("Gather", {weight({512, width_}, 1), positions(1)})});
        },
        [&] {
          x_ = b_.node("Add", {x_, b_.node("Slice", {weight({1, 512, width_}, 1), b_.integers({0}),
                                                     size(1), b_.integers({1})})});
        },
        [&] { add_reduced({1}); },
        [&] { add_reduced({0, 1}); },
        [&] {
          x_ = b_.node("Add", {x_, b_.node("Gather", {x_, b_.integers({-1})}, {{"axis", 1}})});
        },
        [&] { x_ = b_.node("Tanh", {b_.node("CumSum", {x_, b_.integers({1})})}); },
        [&] { x_ = b_.node("Softmax", {x_}, {{"axis", static_cast<int>(random_() % 3)}}); },
        [&] {
          x_ = b_.node("Concat", {linear(x_), x_}, {{"axis", static_cast<int>(random_() % 2)}});
        },
        [&] {
          const Name first = b_.node("Tanh", {linear(x_)});
          x_ = b_.node("MatMul", {b_.node("Concat", {first, linear(first)}, {{"axis", 2}}),
                                  weight({2 * width_, width_})});
        },
        [&] { slice(1); },
        [&] { pad({0, 2, 0, 0, 1, 0}); },
        [&] { x_ = b_.node("Tile", {x_, b_.integers({1, 2, 1})}); },
        [&] { x_ = b_.node("Reshape", {x_, b_.integers({1, -1, width_})}); },
        [&] { x_ = b_.node("Reshape", {x_, joined({size(1), size(0), b_.integers({width_})})}); },
        [&] {
          const Shape swap{0, 2, 1};
          const Name y = b_.node(
              "Conv", {b_.node("Transpose", {x_}, {{"perm", swap}}), weight({width_, width_, 3})},
              {{"pads", Shape{1, 1}}, {"strides", Shape{coin() ? 1 : 2}}});
          x_ = b_.node("Transpose", {y}, {{"perm", swap}});
        }};
    pick(layers, random_)();
  }

  void grow_image() {
    const std::vector<std::function<void()>> layers{
        [&] { convolve(3, 1); },
        [&] { convolve(coin() ? 1 : 3, 2); },
        [&] {
          x_ = b_.node("Conv", {x_, weight({width_, 1, 3, 3})},
                       {{"pads", Shape(4, 1)}, {"group", static_cast<int>(width_)}});
        },
        [&] {
          x_ = b_.node(coin() ? "MaxPool" : "AveragePool", {x_},
                       {{"kernel_shape", Shape(2, 3)},
                        {"pads", Shape(4, 1)},
                        {"strides", Shape(2, 2)},
                        {"ceil_mode", coin() ? 1 : 0}});
        },
        [&] {
          x_ = b_.node("Mul", {x_, b_.node("Sigmoid", {b_.node("GlobalAveragePool", {x_})})});
        },
        [&] {
          x_ = b_.node("InstanceNormalization", {x_, weight({width_}, 1), weight({width_})},
                       {{"epsilon", 0.1}});
        },
        [&] {
          const Name groups = b_.node("Reshape", {x_, b_.integers({0, 2, -1})});
          const Name even = b_.node("InstanceNormalization", {groups, weight({2}, 1), weight({2})},
                                    {{"epsilon", 0.1}});
          x_ = b_.node("Reshape", {even, b_.node("Shape", {x_})});
        },
        [&] {
          x_ = b_.node("Resize",
                       {x_, "", b_.constant(Tensor::of_reals(DType::f32, {4}, {1, 1, 2, 2}))},
                       {{"mode", Name(coin() ? "nearest" : "linear")}});
        },
        [&] {
          x_ = b_.node("ConvTranspose", {x_, weight({width_, width_, 4, 4}, 0.1)},
                       {{"strides", Shape(2, 2)}, {"pads", Shape(4, 1)}});
        },
        [&] {
          std::vector<Name> parts;
          for (int count = 0; count < 3; ++count) {
            convolve(coin() ? 1 : 3, 1);
            parts.push_back(x_);
          }
          const std::int64_t taps = coin() ? 1 : 3;
          x_ = b_.node("Conv",
                       {b_.node("Concat", parts, {{"axis", 1}}),
                        weight({width_, 3 * width_, taps, taps}, 0.5 / taps / std::sqrt(width_))},
                       {{"pads", Shape(4, taps / 2)}});
        },
        [&] { pad({0, 0, 1, 0, 0, 0, 0, 2}); },
        [&] { slice(2 + static_cast<std::int64_t>(random_() % 2)); },
        [&] { add_reduced({3}); }};
    pick(layers, random_)();
  }

 private:
  bool coin() { return random_() % 2 == 0; }
  Name weight(const Shape& shape, double scale = 0) {
    return b_.constant(random_floats(shape, random_, scale > 0 ? scale : 1 / std::sqrt(width_)));
  }
  Name linear(const Name& from) {
    const Name product = b_.node("MatMul", {from, weight({width_, width_})});
    return b_.node("Add", {product, weight({width_})});
  }
  Name size(std::int64_t axis) {
    return b_.node("Gather", {b_.node("Shape", {x_}), b_.integers({axis})});
  }
  Name joined(const std::vector<Name>& parts) { return b_.node("Concat", parts, {{"axis", 0}}); }
  Name positions(std::int64_t axis) {
    const auto scalar = [&](const Name& list) { return b_.node("Squeeze", {list}); };
    return b_.node("Range",
                   {scalar(b_.integers({0})), scalar(size(axis)), scalar(b_.integers({1}))});
  }
  void add_reduced(const Shape& axes) {
    x_ = b_.node(
        "Sub",
        {x_, b_.node("Mul", {b_.node(coin() ? "ReduceMean" : "ReduceMax", {x_, b_.integers(axes)}),
                             b_.scalar(0.5)})});
  }
  void pad(const Shape& amounts) {
    x_ = b_.node("Pad", {x_, b_.integers(amounts)}, {{"mode", Name(coin() ? "constant" : "edge")}});
  }
  /// Every second element, the last three, or all of them backward.
  void slice(std::int64_t axis) {
    const std::vector<Shape> ways{{0, INT64_MAX, 2}, {-3, INT64_MAX, 1}, {-1, INT64_MIN, -1}};
    const Shape& way = pick(ways, random_);
    x_ = b_.node("Slice", {x_, b_.integers({way[0]}), b_.integers({way[1]}), b_.integers({axis}),
                           b_.integers({way[2]})});
  }

  std::mt19937 random_;
  RangedModel model_;
  ModelBuilder& b_ = model_.builder;
  std::int64_t width_;
  Name x_;
};

}  // namespace

RangedModel random_ranged_model(unsigned seed) {
  std::mt19937 random(seed);
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  const bool is_image = seed % 3 == 2;
  const std::int64_t width = is_image ? 8 : 16;
  const std::int64_t batch = between(1, 4);
  RangedGrower grower(seed,
                      is_image ? Shape{1, width, between(1, 3), 2} : Shape{1, between(1, 3), width},
                      is_image ? Shape{batch, width, between(5, 12), between(5, 12)}
                               : Shape{batch, between(5, 24), width},
                      width);
  for (int layer = 0; layer < 4; ++layer) is_image ? grower.grow_image() : grower.grow_sequence();
  return grower.finish();
}

RangedModel ranged_transformer(const Shape& least, const Shape& most) {
  RangedGrower grower(1, least, most, most[2]);
  grower.normalise();
  grower.attend();
  grower.normalise();
  grower.feed_forward();
  return grower.finish();
}

RangedModel ranged_convolutions(const Shape& least, const Shape& most) {
  RangedGrower grower(1, least, most, most[1]);
  grower.convolve(1, 1);
  grower.convolve(3, 1);
  grower.convolve(3, 2);
  return grower.finish();
}

}  // namespace dynotune::properties
