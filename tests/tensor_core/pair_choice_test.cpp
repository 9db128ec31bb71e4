// Whether a plan joins two products, by made-up timings. Nothing is compiled.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "engine/compiler.h"
#include "engine/samples.h"
#include "engine_properties/model_builder.h"
#include "plan/product_pairs.h"

namespace dynotune::testing {
namespace {

Tensor waves(const Shape& shape) {
  Tensor weights(DType::f32, shape);
  for (std::int64_t at = 0; at < weights.count(); ++at) weights.set_real(at, std::sin(at));
  return weights;
}

class PairChoice : public ::testing::Test {
 protected:
  PairChoice() {
    properties::ModelBuilder builder;
    const auto layer = [&](const std::string& input, const Shape& shape) {
      return builder.node("Relu",
                          {builder.node("MatMul", {input, builder.constant(waves(shape))})});
    };
    builder.output("y", layer(layer(builder.input("x", {500, 32}), {32, 128}), {128, 48}));
    model_ = builder.model();
  }

  /// The classes that are left. Apart, each of the two takes 5 us.
  std::vector<std::string> forms(const std::string& route, const TacticTiming& joined) {
    Compiler compiler(model_, cuda::make_offline_backend(90));
    Choices choices(Route::parse("-precision=fp16 " + route));
    const Program program =
        compiler.lower(bindings_of(*model_, gather_samples(*model_, {})).back(), choices);
    std::vector<RegionClass> classes = classify_regions(program, compiler.backend(), choices);
    ProductPairs pairs(program, classes, compiler.backend(), choices);
    TimingCache timings(compiler.backend(), ::testing::TempDir() + "never_saved.json");
    const auto is_pair = [](const RegionClass& group) { return group.tactics[0].is_named("mlp"); };
    for (const RegionClass& group : classes)
      timings.record(group.timing_key(group.tactics[0]),
                     is_pair(group) ? joined : TacticTiming{5e-3});
    pairs.settle(&timings);

    std::vector<std::string> left;
    left.reserve(classes.size());
    for (const RegionClass& group : classes) left.emplace_back(is_pair(group) ? "pair" : "single");
    EXPECT_EQ(pairs.runs_later(0), is_pair(classes[0]));
    EXPECT_EQ(pairs.ending_at(1) != nullptr, is_pair(classes[0]));
    offered_ = choices.decisions().at({"fuse:products", program.regions[0].site}).values;
    return left;
  }

  /// To a search.
  std::vector<std::string> offered_;

 private:
  std::shared_ptr<const onnx::Model> model_;
};

using ::testing::ElementsAre;

TEST_F(PairChoice, TakesTheFasterFormAndOffersTheOther) {
  EXPECT_THAT(forms("", {8e-3}), ElementsAre("pair"));
  EXPECT_THAT(offered_, ElementsAre("auto", "off"));
  EXPECT_THAT(forms("", {11e-3}), ElementsAre("single", "single"));
  EXPECT_THAT(offered_, ElementsAre("auto", "on"));
}

TEST_F(PairChoice, StaysApartInATieOrIfTheKernelFailed) {
  EXPECT_THAT(forms("", {9.9e-3}), ElementsAre("single", "single"));
  EXPECT_THAT(forms("", {.failure = "its result is off"}), ElementsAre("single", "single"));
}

TEST_F(PairChoice, FollowsTheRouteWhateverTheTimings) {
  EXPECT_THAT(forms("-fuse:products=on", {11e-3}), ElementsAre("pair"));
  EXPECT_THAT(forms("-fuse:products=off", {8e-3}), ElementsAre("single", "single"));
  EXPECT_THAT(forms("-tactic=direct", {8e-3}), ElementsAre("single", "single"));
}

TEST(SharedLayer, GoesToThePairThatSavesMore) {
  properties::ModelBuilder builder;
  const auto filters = [&](const Shape& shape) { return builder.constant(waves(shape)); };
  const std::string wide =
      builder.node("Conv", {builder.input("x", {2, 16, 9, 9}), filters({64, 16, 1, 1})});
  const std::string mixed = builder.node("Conv", {wide, filters({64, 1, 3, 3})}, {{"group", 64}});
  builder.output("y", builder.node("Conv", {mixed, filters({16, 64, 1, 1})}));
  const auto model = builder.model();

  for (const std::string faster : {"expansion", "separable"}) {
    Compiler compiler(model, cuda::make_offline_backend(90));
    Choices choices(Route::parse("-precision=fp16"));
    const Program program =
        compiler.lower(bindings_of(*model, gather_samples(*model, {})).back(), choices);
    std::vector<RegionClass> classes = classify_regions(program, compiler.backend(), choices);
    ProductPairs pairs(program, classes, compiler.backend(), choices);
    TimingCache timings(compiler.backend(), ::testing::TempDir() + "never_saved.json");
    for (const RegionClass& group : classes) {
      const Tactic& tactic = group.tactics[0];
      timings.record(group.timing_key(tactic), {tactic.is_named(faster) ? 4e-3 : 5e-3});
    }
    pairs.settle(&timings);
    ASSERT_EQ(classes.size(), program.regions.size() - 1);
    EXPECT_TRUE(classes.back().tactics[0].is_named(faster));
  }
}

}  // namespace
}  // namespace dynotune::testing
