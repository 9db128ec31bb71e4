#include "passes/pipeline.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "ir/evaluate.h"
#include "passes/layers.h"
#include "passes/probes.h"
#include "passes/programs.h"

namespace dynotune::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const Region& region_at(const Program& program, const std::string& site) {
  return std::ranges::find(program.regions, site, &PlacedRegion::site)->region;
}

DType stored_at(const Program& program, const std::string& site) {
  const Region& region = region_at(program, site);
  return region.buffers[region.kernel.buffer].type;
}

TEST(Passes, ATransformerBlockIsFourProductsOneAttentionAndTwoNorms) {
  const Layers net = transformer_block(4);
  const Program program = lowered(net, "");
  EXPECT_THAT(work_of(program),
              testing::UnorderedElementsAre(
                  "map 2x1x4x4", "matmul 8x64 by 64x192", "attention 2x2x4x32 by 2x2x4x32",
                  "matmul 8x64 by 64x64", "reduce 2x4x64", "matmul 8x64 by 64x128",
                  "matmul 8x128 by 128x64", "reduce 2x4x64"));
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, ANormFoldsIntoTheProductsAroundIt) {
  const Layers net = transformer_block();
  const Program program = lowered(net, "-precision=fp16 -fuse:norm=on");
  // The second norm is the output.
  EXPECT_THAT(work_of(program), Contains("reduce 2x8x64").Times(1));
  EXPECT_LT(error_of(program, net), 2e-3);
}

TEST(Passes, AFoldedNormOfConstantRowsIsItsOffset) {
  for (const std::int64_t width : {64, 768, 4096}) {
    Layers net;
    const ir::Value varying = net.graph.matmul(net.input("x", {24, 8}), net.weight({8, width}));
    net.inputs["x"] = Tensor(DType::f32, {24, 8});
    const ir::Value levels = net.apply(ir::Op::mul, net.input("levels", {24, 1}), 50.0);
    const ir::Value normed = net.norm(net.apply(ir::Op::add, varying, levels));
    net.finish(net.apply(ir::Op::add,
                         net.linear("down", net.gelu(net.linear("up", normed, 8)), width), normed));
    const Program program = lowered(net, "-precision=fp16 -fuse:norm=on");
    EXPECT_THAT(work_of(program), testing::Not(Contains(HasSubstr("reduce")))) << width;
    EXPECT_LT(error_of(program, net), 2e-3) << width;
  }
}

TEST(Passes, MomentsOverPixelsAreOnePassAndOneMerge) {
  const Layers net = norm_over_pixels();
  const Program program = lowered(net, "");
  EXPECT_THAT(work_of(program),
              ElementsAre(HasSubstr("conv"), "reduce 12x16", "reduce 2x8x1x1", "map 2x8x37x41"));
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, ASecondStoreGoesIntoAConcatenation) {
  Layers net;
  const ir::Value normed = net.norm(net.input("x", {6, 32}));
  const ir::Value bounded = net.apply(ir::Op::tanh, normed);
  const ir::Value sum = net.apply(ir::Op::add, net.linear("fc", bounded, 32), normed);
  net.finish(net.linear("head", net.graph.concat({sum, bounded}, 1), 8));
  const Program program = lowered(net, "");
  EXPECT_THAT(work_of(program),
              ElementsAre("reduce 6x32", "matmul 6x32 by 32x32", "matmul 6x64 by 64x8"));
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, LargeBoxesOfAConcatenationAreAKernelEach) {
  const auto work_for = [](std::int64_t rows) {
    Layers net;
    const ir::Value both =
        net.graph.concat({net.input("a", {rows, 32}), net.input("b", {rows, 32})}, 1);
    return work_of(lowered(net.finish(net.linear("fc", both, 8)), ""));
  };
  EXPECT_THAT(work_for(16), ElementsAre("map 16x64", HasSubstr("matmul")));
  EXPECT_THAT(work_for(8192), ElementsAre("map 8192x32", "map 8192x32", HasSubstr("matmul")));
}

TEST(Passes, ConvolutionsTakeTheirActivationsGatesAndResiduals) {
  const Layers net = mobile_block();
  const Program program = lowered(net, "");
  EXPECT_EQ(work_of(program).size(), 7);
  const ir::Kernel& expand = region_at(program, "expand").kernel;
  EXPECT_THAT(ir::as_strided(expand.address, expand.domain)->strides, ElementsAre(400, 1, 80, 16));
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, AProductTakesTheWorkBehindItsTranspose) {
  const Layers net = permuted_block();
  const Program program = lowered(net, "");
  EXPECT_EQ(work_of(program).size(), 5);
  EXPECT_EQ(work_of(lowered(net, "-fuse:transposed=off")).size(), 6);
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, SaysWhyAttentionIsNotFused) {
  Layers net;
  net.finish(net.attention(net.input("x", {1, 3, 16}), 2, net.input("mask", {3})));
  const Program program = lowered(net, "");
  EXPECT_THAT(program.remarks, Contains(HasSubstr("no fp32 kernel for head size 8")));
  EXPECT_LT(error_of(program, net), 1e-5);
}

TEST(Passes, MasksScoresAndWhatFollowsAWideSiteStayWide) {
  const Layers net = transformer_block(4);
  const Program narrow = lowered(net, "-precision=fp16 -fuse:attention=off");
  EXPECT_EQ(stored_at(narrow, "scores"), DType::f32);
  EXPECT_EQ(stored_at(narrow, "down"), DType::f16);
  EXPECT_THAT(error_of(narrow, net), testing::AllOf(testing::Gt(1e-5), testing::Lt(3e-3)));

  const Program mixed = lowered(net, "-precision=fp16 -precision@down=fp32");
  EXPECT_EQ(stored_at(mixed, "up"), DType::f32);
  EXPECT_EQ(stored_at(mixed, "down"), DType::f32);
  EXPECT_EQ(stored_at(mixed, "out"), DType::f16);
}

TEST(Passes, ASiblingWithAPrecisionOfItsOwnIsNotMerged) {
  const Program program = lowered(transformer_block(4), "-precision=fp16 -precision@k=fp32");
  EXPECT_EQ(region_at(program, "q").summary(), "matmul 8x64 by 64x128");
  EXPECT_EQ(region_at(program, "k").precision, Precision::fp32);
}

TEST(Passes, Fp8IsRoundedByItsProducerWithCalibratedScales) {
  Layers net;
  const ir::Value large =
      net.apply(ir::Op::mul, net.linear("up", net.input("x", {4, 64}), 64), 1e4);
  net.finish(net.linear("down", large, 64));
  Calibration calibration;
  for (const auto& [name, ends] :
       ir::evaluate(with_calibration_outputs(net.graph, Detail::ranges), net.inputs)) {
    double& largest = calibration[name.substr(name.find(' ') + 1)].largest;
    for (const double end : ends.reals()) largest = std::max(largest, std::abs(end));
  }
  EXPECT_GT(calibration.at("down").largest, 1e3);

  const Program program = lowered(net, "-precision=fp8", calibration);
  EXPECT_EQ(stored_at(program, "up"), DType::f8e4m3);
  EXPECT_THAT(error_of(program, net), testing::AllOf(testing::Gt(0.01), testing::Lt(0.08)));
  EXPECT_LT(error_of(lowered(net, "-precision=fp8 -fuse:epilogue=off", calibration), net), 0.08);
  EXPECT_GT(
      error_of(lowered(net, "-precision=fp8", {{"up", {.largest = 1}}, {"down", {.largest = 1}}}),
               net),
      0.5);
  EXPECT_THROW(lowered(net, "-precision=fp8"), InputError);
}

TEST(Passes, ANormStoresItsResultForAResidualAndForAnFp8Product) {
  const Layers net = transformer_block(4);
  const std::string route = "-precision=fp16 -precision@up=fp8";
  const Program apart = lowered(net, route + " -fuse:second_store=off", {{"up", {.largest = 4}}});
  const Program joined = lowered(net, route, {{"up", {.largest = 4}}});
  EXPECT_EQ(work_of(joined).size(), work_of(lowered(net, "-precision=fp16")).size());
  EXPECT_EQ(work_of(apart).size(), work_of(joined).size() + 1);
  EXPECT_NEAR(error_of(joined, net) / error_of(apart, net), 1, 0.1);
}

TEST(Passes, AMapIsASecondStoreOnlyIfItsOtherInputsAreAtHand) {
  for (const bool reads_later_product : {false, true}) {
    Layers net;
    const ir::Value x = net.input("x", {4, 32});
    const ir::Value gates = net.linear("gates", x, 64);
    const ir::Value cell =
        net.apply(ir::Op::mul, net.graph.slice(gates, 1, 0, 32), net.graph.slice(gates, 1, 32, 32));
    const ir::Value next = net.linear("next", cell, 64);
    const ir::Value gate = net.graph.slice(reads_later_product ? next : gates, 1, 16, 32);
    const ir::Value shown = net.apply(ir::Op::add, net.apply(ir::Op::mul, cell, gate), x);
    net.finish(net.apply(ir::Op::add, net.linear("last", shown, 64), next));

    const Program joined = lowered(net, "");
    EXPECT_EQ(work_of(lowered(net, "-fuse:second_store=off")).size() - work_of(joined).size(),
              reads_later_product ? 0U : 1U);
    EXPECT_LT(error_of(joined, net), 1e-5);
  }
}

TEST(Passes, ProbesChangeNoResultAndPairEachStoredTensorWithItsReference) {
  const Layers net = transformer_block(4);
  const std::string route = "-precision=fp16 -precision@down=fp8";
  const Calibration calibration{{"down", {.largest = 4}}};
  Probes probes;
  const TensorMap tested =
      outputs_of(lowered(net, route, calibration, probes.tested_passes()), net);
  const TensorMap wanted = outputs_of(lowered(net, "", {}, probes.reference_passes()), net);
  EXPECT_EQ(tested.at("y").reals(),
            outputs_of(lowered(net, route, calibration), net).at("y").reals());
  EXPECT_EQ(probes.all().size(), work_of(lowered(net, route, calibration)).size());
  EXPECT_THAT(probes.all(), Contains(testing::Field(&Probe::factor, 8)));
  for (const Probe& probe : probes.all()) {
    Tensor got = tested.at(probe.output).converted(DType::f64);
    for (std::int64_t k = 0; k < got.count(); ++k) got.set_real(k, got.real(k) / probe.factor);
    EXPECT_LT(relative_l2(got, wanted.at(probe.output)), 0.06) << probe.site;
  }
}

TEST(Passes, ArithmeticOnConstantsIsDoneAtLoad) {
  Layers net;
  net.finish(net.graph.pointwise(
      DType::f32, {net.input("x", {3, 80}), net.weight({80})},
      [](const Layers::Elements& e) { return e[0] * (1 / ir::unary(ir::Op::exp, e[1])); }));
  const Program program = lowered(net, "");
  EXPECT_THAT(work_of(program), ElementsAre("map 3x80"));
  EXPECT_EQ(program.regions.back().region.kernel.value.operand(1)->op, ir::Op::load);
  EXPECT_LT(error_of(program, net), 1e-6);
}

TEST(Passes, ALongSumIsDoneInPieces) {
  Layers net;
  net.finish(net.mean(net.apply(ir::Op::abs, net.input("x", {2, 40000}))));
  const Program program = lowered(net, "");
  EXPECT_THAT(work_of(program), ElementsAre("reduce 10x2x1", "reduce 2x1"));
  EXPECT_LT(error_of(program, net), 1e-5);
}

}  // namespace
}  // namespace dynotune::test
