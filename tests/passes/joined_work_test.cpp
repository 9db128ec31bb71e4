// Work that joins a product by reordering or adding up its weights, run by the evaluator.
#include <gmock/gmock.h>

#include "passes/programs.h"

namespace dynotune::test {
namespace {

using ir::Expr;
using ir::Value;
using testing::ElementsAre;

constexpr double kHalfTolerance = 2e-3;

/// A result for each of `width` columns, from that column of each of `members` slices.
Layers cell_of(std::int64_t members, std::int64_t width = 8) {
  Layers net;
  const Value all = net.linear("gates", net.input("x", {2, 3, 16}), members * width);
  const Value cell = net.graph.map(DType::f32, {2, 3, width}, [&](const ir::Index& at) {
    Expr value = 1.0;
    for (std::int64_t member = 0; member < members; ++member) {
      value = ir::unary(ir::Op::tanh, net.graph.at(all, {at[0], at[1], at[2] + member * width})) *
              (value + 0.5);
    }
    return value;
  });
  return net.finish(net.linear("head", cell, 8));
}

/// Of three heads of 8, the first two rotate their first `turned` elements, `distance` apart. With
/// `peeks`, the result also reads the first as it was.
Layers rotated_heads(std::int64_t distance, bool peeks = false, std::int64_t turned = 8) {
  Layers net;
  const Value heads = net.linear("qkv", net.input("x", {5, 16}), 24);
  const Value angles = net.weight({5, 8}, 1);
  const auto rotated = [&](std::int64_t first) {
    return net.graph.map(DType::f32, {5, 8}, [&](const ir::Index& at) {
      const auto element = [&](std::int64_t offset) {
        return net.graph.at(heads, {at[0], at[1] + first + offset});
      };
      const Expr is_first = (turned < 8 ? at[1] : ir::floor_mod(at[1], 2 * distance)) < distance;
      const Expr other = select(is_first, -element(distance), element(-distance));
      return select(at[1] < turned, element(0) + other * net.graph.at(angles, at), element(0));
    });
  };
  const Value scores = net.graph.matmul(rotated(0), net.graph.transpose(rotated(8), {1, 0}));
  return net.finish(net.graph.matmul(scores, net.graph.slice(heads, 1, peeks ? 0 : 16, 8)));
}

TEST(JoinedColumns, ACellOfUpToFourGatesIsAnEpilogue) {
  for (const auto& [members, columns] : {std::pair(2, 16), std::pair(3, 32), std::pair(4, 32)}) {
    const Layers net = cell_of(members);
    const Program program = lowered(net, "-precision=fp16 -fuse:columns=on");
    EXPECT_THAT(work_of(program),
                ElementsAre("matmul 6x16 by 16x" + std::to_string(columns), "matmul 6x8 by 8x8"));
    EXPECT_LT(error_of(program, net), kHalfTolerance);
  }
  EXPECT_EQ(work_of(lowered(cell_of(5), "-precision=fp16 -fuse:columns=on")).size(), 3);
  EXPECT_EQ(work_of(lowered(cell_of(4), "-fuse:columns=on")).size(), 3);
}

TEST(JoinedColumns, AGateSharesItsEpilogueWithAFoldedNorm) {
  Layers net;
  const Value normed = net.norm(net.linear("enter", net.input("x", {12, 16}), 32));
  const Value both = net.linear("both", normed, 48);
  const Value gated = net.apply(ir::Op::mul, net.gelu(net.graph.slice(both, 1, 24, 24)),
                                net.graph.slice(both, 1, 0, 24));
  net.finish(net.linear("head", gated, 8));
  const Program program = lowered(net, "-precision=fp16 -fuse:columns=on -fuse:norm=on");
  EXPECT_THAT(work_of(program), testing::Each(testing::StartsWith("matmul")));
  EXPECT_LT(error_of(program, net), kHalfTolerance);
}

TEST(JoinedColumns, AConvolutionTakesItsGate) {
  const Layers net = gated_upsampling();
  const Program program = lowered(net, "-precision=fp16 -fuse:columns=on");
  EXPECT_THAT(work_of(program), testing::Each(testing::StartsWith("conv")));
  EXPECT_LT(error_of(program, net), kHalfTolerance);
}

TEST(JoinedColumns, RotationsAreMadeInPlace) {
  for (const std::int64_t distance : {1, 2, 4}) {
    const Layers net = rotated_heads(distance);
    const Program program = lowered(net, "-precision=fp16 -fuse:columns=on");
    EXPECT_THAT(work_of(program), testing::Each(testing::StartsWith("matmul"))) << distance;
    EXPECT_LT(error_of(program, net), kHalfTolerance) << distance;
  }
}

TEST(JoinedColumns, APartialRotationLeavesTheRestOfEachHead) {
  const Layers net = rotated_heads(2, false, 4);
  const Program program = lowered(net, "-precision=fp16 -fuse:columns=on");
  EXPECT_THAT(work_of(program), testing::Each(testing::StartsWith("matmul")));
  EXPECT_LT(error_of(program, net), kHalfTolerance);
}

TEST(JoinedColumns, ColumnsThatAreAlsoReadUnrotatedStay) {
  const Layers net = rotated_heads(4, true);
  const Program program = lowered(net, "-precision=fp16 -fuse:columns=on");
  EXPECT_THAT(work_of(program), testing::Contains("map 5x8"));
  EXPECT_LT(error_of(program, net), kHalfTolerance);
}

TEST(LowResolution, EachPhaseHasItsFilters) {
  const auto expect = [](const Shape& factors, std::int64_t window, const char* work) {
    const Layers net = resized_convolution(factors, window);
    const Program program = lowered(net, "-precision=fp16 -fuse:resize=on");
    EXPECT_EQ(work_of(program).back(), work);
    EXPECT_LT(error_of(program, net), kHalfTolerance) << work;
  };
  expect({2, 2}, 3, "conv 2x8x4x5 by 32x8x2x2");
  expect({2, 2}, 1, "conv 2x8x4x5 by 32x8x1x1");
  expect({4, 3}, 5, "conv 2x8x4x5 by 96x8x2x3");
  expect({1, 2}, 4, "conv 2x8x4x5 by 16x8x4x3");
}

/// Checks the result too.
std::vector<std::string> merged_work(const Layers& net) {
  const Program program = lowered(net, "-precision=fp16 -fuse:sums=on");
  EXPECT_LT(error_of(program, net), kHalfTolerance);
  return work_of(program);
}

TEST(SummedProducts, EachOfTwoBlocksMergesItsStridedProjection) {
  Layers net;
  Value x = net.input("x", {2, 8, 9, 7});
  for (const std::string block : {"a", "b"}) {
    const Value inner = net.apply(ir::Op::tanh, net.conv(block + "/inner", x, 8, 3, 1, 2));
    const Value sum = net.apply(ir::Op::add, net.conv(block + "/skip", x, 16, 1, 1, 2),
                                net.conv(block + "/outer", inner, 16, 1));
    x = net.apply(ir::Op::tanh, sum);
  }
  EXPECT_THAT(merged_work(net.finish(x)),
              testing::IsSupersetOf({"conv 2x16x5x4 by 16x16x1x1", "conv 2x24x3x2 by 16x24x1x1"}));
}

TEST(SummedProducts, OfThreeTermsTwoMerge) {
  Layers net;
  Value sum = net.linear("a", net.input("a", {5, 8}), 24);
  for (const std::string name : {"b", "c"})
    sum = net.apply(ir::Op::add, sum, net.linear(name, net.input(name, {5, 16}), 24));
  EXPECT_THAT(merged_work(net.finish(sum)),
              testing::IsSupersetOf({"matmul 5x24 by 24x24", "matmul 5x16 by 16x24"}));
}

}  // namespace
}  // namespace dynotune::test
