// Networks whose data need not be moved: they give the evaluator's results with few or no steps
// that only copy.
#include "engine/devices.h"
#include "engine_properties/plan_checks.h"
#include "engine_properties/support.h"
#include "onnx/samples.h"

namespace dynotune::properties {
namespace {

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
  Wide channels(const Wide& x, std::int64_t first, std::int64_t count) {
    return apply(
        "Slice", {x.name, count},
        {builder.integers({first}), builder.integers({first + count}), builder.integers({1})});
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

  Mover model() const {
    Mover mover;
    mover.builder.output("y", make(mover).name);
    return mover;
  }
};

Wide dense_layers(Mover& m, int count, const std::function<Wide(const Wide&)>& layer) {
  std::vector<Wide> parts{m.image(32)};
  for (int k = 0; k < count; ++k) parts.push_back(layer(m.join(parts)));
  return m.join(parts);
}

const std::vector<Move>& all_moves() {
  static const std::vector<Move> kMoves{
      {"branches", 0,
       [](Mover& m) {
         const Wide x = m.image(32);
         return m.conv(m.join({m.conv(x, 16, 1), m.conv(x, 24, 3), m.pool(x)}), 32, 3);
       }},
      {"dense_block", 0,
       [](Mover& m) {
         return m.conv(dense_layers(m, 18, [&](const Wide& x) { return m.conv(x, 16, 1); }), 8, 3);
       }},
      {"dense_block_with_norms", 3,
       [](Mover& m) {
         const auto layer = [&](const Wide& x) { return m.conv(m.apply("Tanh", x), 16, 3); };
         return m.conv(dense_layers(m, 3, layer), 8, 1);
       }},
      {"split_and_rejoined", 0,
       [](Mover& m) {
         const Wide x = m.image(64);
         const Wide half = m.channels(x, 32, 32);
         const Wide sum = m.apply("Add", m.conv(half, 32, 3), {half.name});
         return m.conv(m.join({sum, m.channels(x, 0, 32), half}), 16, 1);
       }},
      {"pool_pyramid", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide once = m.pool(x);
         return m.conv(m.join({x, once, m.pool(once)}), 16, 1);
       }},
      {"skip", 1,
       [](Mover& m) {
         const Wide skip = m.image(16);
         const Wide small = m.apply("MaxPool", skip, {},
                                    {{"kernel_shape", Shape(2, 2)}, {"strides", Shape(2, 2)}});
         return m.conv(m.join({m.doubled(m.conv(small, 32, 3), "nearest"), skip}), 16, 3);
       }},
      {"part_of_two", 1,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide next = m.conv(m.join({x, m.conv(x, 16, 3)}), 32, 1);
         return m.conv(m.join({next, x}), 16, 3);
       }},
      {"nested_on_two_axes", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide row = m.join({m.conv(x, 16, 1), m.conv(x, 16, 3)});
         return m.conv(m.join({row, m.conv(row, 32, 3)}, 3, false), 16, 3);
       }},
      {"along_tokens", 0,
       [](Mover& m) {
         const Wide x = m.tokens(32);
         return m.linear(m.join({m.linear(x, 64), m.apply("Tanh", m.linear(x, 64))}, 1, false), 32);
       }},
      {"along_features", 0,
       [](Mover& m) {
         const Wide x = m.tokens(32);
         return m.linear(m.join({x, m.apply("Softmax", m.linear(x, 64))}, 2), 32);
       }},
      {"activated_after", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide both = m.join({m.conv(x, 16, 1), m.conv(x, 32, 3)});
         return m.conv(m.apply("Tanh", m.apply("Mul", both, {m.weight({48, 1, 1})})), 16, 3);
       }},
      {"misaligned", 1,
       [](Mover& m) {
         const Wide x = m.image(16);
         return m.conv(m.join({m.conv(x, 13, 1), m.conv(x, 19, 3)}), 16, 3);
       }},
  };
  return kMoves;
}

std::shared_ptr<const Plan> hopper_plan(const Mover& mover, const std::string& route) {
  const TemporaryFolder folder;
  Compiler compiler(mover.builder.model(), open_device("offline:sm_90"),
                    {.timing_cache = folder / "timings.json", .verifies = true});
  return compiler
      .compile(onnx::binding_of(*compiler.model(), mover.inputs),
               Route::parse("-precision=fp16 " + route), Timing::cached)
      .plan;
}

class Moves : public OnDevice {};
RUN_ON_CPU_AND_GPU(Moves);

TEST_P(Moves, AgreeWithTheEvaluator) {
  for (const Move& move : all_moves()) {
    const Mover mover = move.model();
    const Tensor wanted = evaluated(*mover.builder.model(), mover.inputs).at("y");
    std::vector<std::string> routes{"-precision=fp32", "-precision=fp16"};
    if (on_gpu()) {
      for (const char* family : {"wgmma", "mma", "direct", "cudnn", "cublaslt"})
        routes.push_back(std::string("-precision=fp16 -tactic=") + family);
    }
    for (const std::string& route : routes) {
      const Tensor got = run(mover.builder, mover.inputs, route + " -build:effort=0");
      EXPECT_LE(relative_error(got, wanted), route == routes[0] ? 2e-5 : 4e-3)
          << move.name << " " << route;
    }
  }
}

TEST(MovesOffline, HopperKernelsReadAndWriteInPlace) {
  for (const Move& move : all_moves()) {
    SCOPED_TRACE(move.name);
    const auto plan = hopper_plan(move.model(), "-tactic=wgmma");
    EXPECT_EQ(hazard_in(*plan), "");
    std::set<std::string> products;
    int maps = 0;
    for (const Step& step : plan->steps) {
      const bool is_product = step.summary.find(" by ") != std::string::npos;
      if (is_product) {
        EXPECT_THAT(step.tactic, testing::StartsWith("wgmma"));
      }
      maps += is_product ? !products.insert(step.site).second : step.summary.starts_with("map");
    }
    // The first product's input is the caller's, in fp32.
    EXPECT_EQ(maps - 1, move.maps);
  }
}

TEST(MovesOffline, TheWritersOfAConcatenationDoNotWaitForEachOther) {
  const auto plan = hopper_plan(all_moves()[0].model(), "-tactic=direct");
  ASSERT_EQ(plan->steps.size(), 5);
  for (const int branch : {1, 2, 3})
    EXPECT_THAT(plan->steps[branch].after, testing::ElementsAre(0));
  EXPECT_THAT(plan->steps[4].after, testing::UnorderedElementsAre(1, 2, 3));
}

TEST(MovesOffline, LayersThatDifferOnlyInTheirPlaceShareAKernel) {
  Mover m;
  std::vector<Wide> parts{m.image(16)};
  for (int count = 0; count < 4; ++count) parts.push_back(m.conv(parts.back(), 16, 3));
  m.builder.output("y", m.conv(m.join(parts), 16, 1).name);
  const auto plan = hopper_plan(m, "-tactic=direct");
  ASSERT_EQ(plan->steps.size(), 6);
  for (const int layer : {2, 3, 4}) EXPECT_EQ(plan->steps[layer].code, plan->steps[1].code);
}

}  // namespace
}  // namespace dynotune::properties
