#include <gmock/gmock.h>

#include "base/error.h"
#include "cuda/backend.h"
#include "cuda/launch.h"
#include "cuda/tensor_core/batched_product.h"
#include "cuda/tensor_core/pitched_product.h"
#include "ir/evaluate.h"
#include "tensor_core/cases.h"

namespace dynotune::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

std::vector<cuda::EstimatedTactic> candidates_for(const Region& region, int capability = 90,
                                                  const std::string& route = "") {
  Choices choices(Route::parse(route));
  return cuda::tensor_core_candidates({region, choices, gpu_with(capability), -1, 3});
}

std::vector<std::string> names_for(const Region& region, int capability = 90,
                                   const std::string& route = "") {
  std::vector<std::string> names;
  for (const auto& each : candidates_for(region, capability, route)) {
    names.push_back(each.tactic.name);
  }
  return names;
}

Fragment emit_named(const Region& region, const std::string& prefix,
                    const std::string& route = "") {
  Choices choices(Route::parse(route));
  for (const auto& each : candidates_for(region)) {
    if (!each.tactic.name.starts_with(prefix)) continue;
    return emit_fragment(region, each.tactic, *cuda::make_offline_backend(90), choices);
  }
  throw std::runtime_error("no tactic " + prefix);
}

TEST(Offer, NamesAreDistinctAndLaunchesFitTheGpu) {
  for (const KernelCase& each : kernel_cases()) {
    const std::vector<std::string> names = names_for(each.region);
    EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size()) << each.name;
    Choices choices({});
    const auto backend = cuda::make_offline_backend(90);
    for (const Tactic& tactic : varied_tactics(candidates_for(each.region), 8)) {
      const Fragment fragment = emit_fragment(each.region, tactic, *backend, choices);
      const cuda::Launch launch = cuda::launch_from_json(fragment.steps.back().parameters);
      EXPECT_LE(launch.shared_bytes, 227 * 1024) << tactic.name;
      EXPECT_LE(launch.threads, 1024) << tactic.name;
      EXPECT_EQ(launch.grid[0] % launch.cluster[0], 0) << tactic.name;
    }
  }
}

TEST(Offer, EveryTilingFitsALesserCard) {
  const auto backend = cuda::make_offline_backend(86);
  Choices choices({});
  for (const Region& region :
       {MatMulCase{100, 4096, 500}.region(), MatMulCase{9000, 512, 900}.region()}) {
    const std::vector<std::string> names = names_for(region, 86);
    EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
    for (const Tactic& tactic : varied_tactics(candidates_for(region, 86), 30)) {
      for (const Step& step : emit_fragment(region, tactic, *backend, choices).steps) {
        const cuda::Launch launch = cuda::launch_from_json(step.parameters);
        EXPECT_LE(launch.shared_bytes, 99 * 1024) << tactic.name;
        EXPECT_EQ(launch.cluster[0], 1) << tactic.name;
      }
    }
  }
}

TEST(Offer, AGpuGetsOnlyWhatItCanRun) {
  for (const Region& region :
       {MatMulCase{128, 256, 256}.region(), AttentionCase{1, 2, 64, 64}.region()}) {
    EXPECT_THAT(names_for(region, 90), Contains(StartsWith("wgmma")));
    EXPECT_THAT(names_for(region, 86), Not(IsEmpty()));
    EXPECT_THAT(names_for(region, 86), Each(Not(StartsWith("wgmma"))));
    EXPECT_THAT(names_for(region, 100), Each(Not(StartsWith("wgmma"))));
    EXPECT_THAT(names_for(region, 75), IsEmpty());
  }
}

TEST(Offer, LeavesOtherProductsToOtherTactics) {
  EXPECT_THAT(names_for(MatMulCase{64, 64, 64, Finish::bias, DType::f32}.region()), IsEmpty());
  EXPECT_THAT(names_for(BatchedMatMulCase{1, 900, {3, 3, 3}}.region()), IsEmpty());
}

TEST(Offer, EffortDecidesHowManyAreTimed) {
  const Region region = MatMulCase{4096, 768, 768}.region();
  const auto count = [&](const std::string& route) {
    Choices choices(Route::parse(route));
    return std::ranges::count_if(cuda::make_offline_backend(90)->tactics(region, choices),
                                 [](const Tactic& each) { return each.name.starts_with("wgmma"); });
  };
  EXPECT_EQ(count("-build:effort=0"), 1);
  EXPECT_EQ(count(""), 6);
  EXPECT_GT(count("-build:effort=5"), 6);
}

TEST(Offer, OnlyAnInputThatCannotBeReadInPlaceIsCopied) {
  const Region aligned = MatMulCase{128, 64, 64, Finish::bias, DType::f16, 8}.region();
  const Region misaligned = MatMulCase{128, 64, 64, Finish::bias, DType::f16, 3}.region();
  EXPECT_EQ(emit_named(aligned, "wgmma").steps.size(), 1);
  EXPECT_EQ(emit_named(misaligned, "wgmma").steps.size(), 2);
  EXPECT_EQ(emit_named(misaligned, "direct").steps.size(), 1);
  const Region grouped = AttentionCase{2, 8, 64, 64, 64, AttentionCase::Mask::none, 4}.region();
  EXPECT_EQ(emit_named(grouped, "wgmma").steps.size(), 1);
  EXPECT_EQ(emit_named(grouped, "flash").steps.size(), 1);
}

TEST(Offer, TwoCodesAreNotStoredAsAWord) {
  const Region region =
      ConvCase{{2, 72, 9, 7}, {72, 4, 3, 3}, 1, 1, Finish::codes}.in(DType::u8).region();
  const Fragment fragment = emit_named(region, "window");
  EXPECT_THAT(fragment.sources.at(fragment.steps.back().code), Not(HasSubstr("tc::store_words(")));
}

TEST(Offer, EveryKnobChangesAKernel) {
  const auto step_of = [](const Region& region, const std::string& prefix,
                          const std::string& route) {
    const Step step = emit_named(region, prefix, route).steps.back();
    return step.code + to_text(step.parameters);
  };
  const Region product = MatMulCase{128, 1024, 768}.region();
  const Region attention = AttentionCase{1, 2, 64, 64}.region();
  for (const std::string name :
       {"gemm:start_next", "gemm:prefetch_weights", "gemm:unroll", "gemm:input_cache",
        "gemm:weights_cache", "gemm:input_fetch", "attention:start_next"}) {
    const bool is_gemm = name.starts_with("gemm");
    std::set<std::string> steps;
    for (const std::string& value : knob_named(name).values) {
      steps.insert(step_of(is_gemm ? product : attention, is_gemm ? "wgmma:64x64:g1:r2" : "flash",
                           fmt::format("-{}={}", name, value)));
    }
    const auto& values = knob_named(name).values;
    EXPECT_EQ(steps.size(), values.size() - std::ranges::count(values, "auto")) << name;
  }
}

TEST(Offer, OnlyALargeProductThatNarrowsTakesItsRowsBackward) {
  const auto goes_backward = [](const MatMulCase& shape, const std::string& route = "") {
    const Fragment fragment = emit_named(shape.region(), "wgmma:64x64:a2", route);
    return fragment.sources.at(fragment.steps.back().code).find("kBackward = 1") !=
           std::string::npos;
  };
  EXPECT_TRUE(goes_backward({100000, 256, 64}));
  EXPECT_FALSE(goes_backward({100000, 256, 64}, "-gemm:row_order=forward"));
  EXPECT_FALSE(goes_backward({100000, 64, 256}));
  EXPECT_FALSE(goes_backward({10000, 256, 64}));
}

TEST(Offer, ALongKernelLeavesNoRoomForASecondBlockOfItsOwn) {
  const Region region = ConvCase{{32, 256, 14, 14}, {256, 256, 3, 3}, 1, 1}.region();
  Choices choices({});
  const auto backend = cuda::make_offline_backend(90);
  for (const Tactic& tactic : varied_tactics(candidates_for(region), 12)) {
    if (!tactic.name.starts_with("wgmma")) continue;
    const cuda::Launch launch = cuda::launch_from_json(
        emit_fragment(region, tactic, *backend, choices).steps.back().parameters);
    EXPECT_EQ(228 * 1024 / (launch.shared_bytes + 1024), ceil_div(launch.grid[0], 132))
        << tactic.name;
  }
}

TEST(Offer, SumsInHalfPrecisionOnlyWhenAsked) {
  const Region shallow = MatMulCase{4096, 768, 768}.region();
  const Region deep = MatMulCase{4096, 3072, 768}.region();
  EXPECT_THAT(names_for(shallow), Each(Not(HasSubstr(":f16"))));
  EXPECT_THAT(names_for(shallow, 90, "-gemm:accumulate=fp16_if_short"),
              Contains(HasSubstr(":f16")));
  EXPECT_THAT(names_for(deep, 90, "-gemm:accumulate=fp16_if_short"), Each(Not(HasSubstr(":f16"))));
  EXPECT_THAT(names_for(deep, 90, "-gemm:accumulate=fp16"), Contains(HasSubstr(":f16")));
  EXPECT_THAT(names_for(deep, 86), Each(Not(HasSubstr(":f16"))));
  EXPECT_THAT(names_for(deep, 86, "-gemm:accumulate=fp16"), Contains(HasSubstr(":f16")));
}

/// The sum that `product` describes, over the region's domain in channels-last order.
ir::Expr sum_of(const cuda::Product& product, const Shape& domain) {
  const ir::Index at = ir::axis_variables(domain);
  return ir::reduce(
      ir::Op::add, {product.y.taps, product.x.taps, product.channels}, [&](const ir::Index& tap) {
        const ir::Expr y =
            at[2] * product.y.stride + tap[0] * product.y.dilation - product.y.pad_before;
        const ir::Expr x =
            at[3] * product.x.stride + tap[1] * product.x.dilation - product.x.pad_before;
        return cuda::zero_unless(
                   ir::in_range(y, product.y.input) && ir::in_range(x, product.x.input),
                   product.input(at[0], y, x, tap[2])) *
               product.filter(at[1], tap[0], tap[1], tap[2]);
      });
}

TEST(Reference, AttentionInStagesIsTheRegionsMeaning) {
  const Region region = AttentionCase{2, 2, 5, 7, 8, AttentionCase::Mask::additive, 2}.region();
  const std::vector<Tensor> contents = random_contents(region);
  ir::evaluate_kernel(region.as_loop(), contents);
  EXPECT_LT(error_of(expected_result(region), contents[0]), 2e-4);
}

TEST(BatchedProduct, EachBundleIsOneOfTheMatrices) {
  const Region region = BatchedMatMulCase{2, 3, {9, 10, 12}}.region();
  const cuda::Product product = *cuda::as_batched_product(region);
  EXPECT_EQ(product.bundles, 3);
  const Shape domain{product.rows(), product.columns};
  const ir::Index at = ir::axis_variables(domain);
  const ir::Expr sum = ir::reduce(ir::Op::add, product.channels, [&](const ir::Expr& channel) {
    // Through a variable, since the bundle's has the same number as the row's.
    const ir::Expr row = ir::variable(1, product.rows());
    return ir::substitute(product.input(row, 0, 0, channel),
                          {ir::floor_div(at[1], product.bundle_columns), at[0]}) *
           product.filter(at[1], 0, 0, channel);
  });
  const ir::Index point = product.point(at[0], at[1]);
  const ir::Expr value = ir::replace_loads(
      ir::substitute(region.kernel.value, point),
      [&](const ir::Expr& load) { return load->integer == ir::kAccumulator ? sum : load; });
  const std::vector<Tensor> result = random_contents(region);
  ir::evaluate_kernel(
      {.domain = domain, .address = ir::substitute(region.kernel.address, point), .value = value},
      result);
  EXPECT_LT(error_of(result[0], expected_result(region)), 1e-4);
}

TEST(PitchedProduct, CellsOfAStemGiveTheSameConvolution) {
  const Region region =
      ConvCase{{2, 3, 13, 10}, {4, 3, 7, 7}, 2, 3, Finish::bias, ConvCase::Input::planar_float}
          .region();
  const cuda::PitchedProduct product = cuda::pitched(*cuda::as_product(region));
  EXPECT_EQ(product.channels, 16);
  EXPECT_EQ(product.x.stride, 1);
  EXPECT_EQ(product.with_lines_merged().row_bytes(), 128);
  const std::vector<Tensor> expected = random_contents(region);
  const std::vector<Tensor> result = random_contents(region);
  ir::evaluate_kernel(region.as_loop(), expected);
  ir::evaluate_kernel(region.epilogue_of(sum_of(product, region.kernel.domain)), result);
  EXPECT_LT(error_of(result[0], expected[0]), 1e-4);
}

}  // namespace
}  // namespace dynotune::testing
