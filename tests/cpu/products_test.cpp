#include <gmock/gmock.h>

#include "cpu/heavy_examples.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;
using testing::StartsWith;

const std::vector<int> kChannelsLast = channels_last(4);

TEST(CpuProducts, ASmallProductHasOneTactic) {
  EXPECT_THAT(tactic_names(matmul_example({3, 4}, {4, 5})), ElementsAre("loops"));
}

TEST(CpuProducts, MatMulsWithTailsOnEveryAxis) {
  const Example example = matmul_example({2, 49, 23}, {23, 37});
  EXPECT_THAT(tactic_names(example),
              ElementsAre(StartsWith("tiles:"), StartsWith("tiles:"), "onednn", "loops"));
  expect_every_tactic_right(example);
}

TEST(CpuProducts, MatMulsWithVectors) {
  expect_every_tactic_right(matmul_example({1, 130}, {130, 129}));
  expect_every_tactic_right(matmul_example({131, 130}, {130, 1}));
  expect_every_tactic_right(matmul_example({131, 1}, {1, 130}));
}

TEST(CpuProducts, BatchesWithBothSidesGivenAtRunTime) {
  expect_every_tactic_right(
      matmul_example({2, 3, 13, 17}, {3, 17, 32}, DType::f32, ir::Buffer::Role::scratch));
}

TEST(CpuProducts, NarrowOperandsAreSummedInFloat32) {
  expect_every_tactic_right(matmul_example({20, 33}, {33, 40}, DType::f16));
  expect_every_tactic_right(matmul_example({20, 33}, {33, 40}, DType::bf16), 2e-6,
                            "-cpu:vector_bits=128");
}

std::vector<Example> products_of_codes(DType type) {
  return {matmul_example({49, 23}, {23, 37}, type),
          conv_example({2, 3, 17, 15}, {10, 3, 7, 7}, square_conv(2, 3), {}, type),
          conv_example({1, 15, 11, 10}, {18, 5, 3, 3}, square_conv(1, 1, 3), kChannelsLast, type),
          conv_example({1, 24, 11, 10}, {24, 1, 3, 3}, square_conv(1, 1, 24), kChannelsLast, type)};
}

TEST(CpuProducts, CodesWithOddChannels) {
  // The widest vectors take four codes to a lane where there is VNNI, and the others two.
  for (const auto& [type, route] : {std::pair(DType::i8, ""),
                                    {DType::u8, ""},
                                    {DType::i8, "-cpu:vector_bits=256"},
                                    {DType::u8, "-cpu:vector_bits=128"}}) {
    for (const Example& example : products_of_codes(type))
      expect_every_tactic_right(example, 2e-6, route);
  }
}

// It is offered only with VNNI, but weights this small saturate nothing.
TEST(CpuProducts, OneDnnMultipliesCodes) {
  for (const Example& example : products_of_codes(DType::u8))
    EXPECT_LE(difference(run_tactic(example, "", "onednn").result, example.evaluated()), 2e-6);
}

TEST(CpuProducts, EveryTacticRoundsWideOperandsToThePrecision) {
  Example example = matmul_example({20, 33}, {33, 40});
  for (Operand& operand : example.region.operands) operand.type = DType::bf16;
  const Tensor plain = run_tactic(example, "", "loops").result;
  EXPECT_GT(difference(plain, example.evaluated()), 1e-4);
  for (const std::string& name : tactic_names(example)) {
    EXPECT_LE(difference(run_tactic(example, "", name).result, plain), 2e-6) << name;
  }
}

TEST(CpuProducts, TheEpilogueMayScatterAndBeAnything) {
  Example example = matmul_example({24, 30}, {30, 64});
  ir::Kernel& kernel = example.region.kernel;
  const ir::Index at = ir::axis_variables(kernel.domain);
  kernel.address = ir::floor_div(at[1], 16) * 24 * 16 + at[0] * 16 + ir::floor_mod(at[1], 16);
  kernel.value = ir::unary(ir::Op::erf, ir::load(ir::kAccumulator, DType::f32, {})) * kernel.value;
  expect_every_tactic_right(example);
}

TEST(CpuProducts, ConvolutionsInEitherLayout) {
  expect_every_tactic_right(conv_example({2, 3, 17, 15}, {10, 3, 7, 7}, square_conv(2, 3), {}));
  expect_every_tactic_right(
      conv_example({1, 24, 9, 9}, {32, 24, 1, 1}, square_conv(2, 0), kChannelsLast));
}

TEST(CpuProducts, GroupedDilatedAndUnevenlyPaddedConvolutions) {
  expect_every_tactic_right(conv_example({1, 12, 11, 10}, {18, 4, 3, 2},
                                         {{1, 2}, {2, 3}, {0, 2}, {3, 1}, 3}, kChannelsLast));
}

TEST(CpuProducts, ConvolutionsOverOneAndThreeAxes) {
  expect_every_tactic_right(conv_example({1, 8, 70}, {12, 8, 3}, {{1}, {1}, {1}, {1}}, {}));
  const Shape ones{1, 1, 1};
  expect_every_tactic_right(
      conv_example({1, 4, 5, 6, 7}, {6, 4, 2, 3, 2}, {ones, ones, ones, ones}, channels_last(5)));
}

TEST(CpuProducts, DepthwiseConvolutions) {
  const Example example =
      conv_example({1, 20, 11, 11}, {20, 1, 3, 3}, square_conv(1, 1, 20), kChannelsLast);
  EXPECT_EQ(tactic_names(example).front(), "depthwise");
  expect_every_tactic_right(example);
  expect_every_tactic_right(conv_example({2, 9, 13, 13}, {18, 1, 5, 5}, square_conv(2, 2, 9), {}));
}

TEST(CpuProducts, WinogradIsOfferedOnlyWhenAllowed) {
  const Example example =
      conv_example({2, 17, 7, 9}, {19, 17, 3, 3}, square_conv(1, 1), kChannelsLast);
  EXPECT_THAT(tactic_names(example), Not(Contains(StartsWith("winograd"))));
  EXPECT_THAT(tactic_names(example, "-cpu:winograd=on"), Contains(StartsWith("winograd")).Times(2));
  expect_every_tactic_right(example, 1e-5, "-cpu:winograd=on");
}

TEST(CpuProducts, OneDnnTakesTheWholeEpilogueAndPacksWeightsOnce) {
  const Example example =
      conv_example({1, 16, 8, 8}, {16, 16, 3, 3}, square_conv(1, 1), kChannelsLast);
  const Outcome outcome = run_tactic(example, "", "onednn");
  EXPECT_THAT(outcome.runners(), ElementsAre("onednn"));
  EXPECT_EQ(outcome.plan.setup.size(), 1);
  EXPECT_LE(difference(outcome.result, example.evaluated()), 2e-6);
  EXPECT_THAT(tactic_names(example, "-cpu:onednn=off"), Not(Contains("onednn")));
}

}  // namespace
}  // namespace dynotune::cpu
