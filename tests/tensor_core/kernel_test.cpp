#include <gmock/gmock.h>

#include "base/error.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "cuda/tensor_core/key_blocks.h"
#include "tensor_core/cases.h"
#include "tensor_core/fragments.h"

namespace dynotune::testing {
namespace {

class Kernels : public ::testing::TestWithParam<KernelCase> {
 protected:
  /// Sets `tactics_`, and emits each.
  std::vector<Fragment> emit_varied(cuda::GpuInfo gpu, size_t count, Backend& backend) {
    const KernelCase& each = GetParam();
    gpu.multiprocessors = std::min(gpu.multiprocessors, each.multiprocessors);
    Choices choices(Route::parse(each.route));
    tactics_ =
        varied_tactics(cuda::tensor_core_candidates({each.region, choices, gpu, -1, 3}), count);
    std::vector<Fragment> fragments;
    fragments.reserve(tactics_.size());
    for (const Tactic& tactic : tactics_) {
      fragments.push_back(emit_fragment(each.region, tactic, backend, choices));
    }
    return fragments;
  }

  void expect_right_results(const cuda::GpuInfo& gpu, size_t count) {
    const Region& region = GetParam().region;
    const auto backend = cuda::make_backend(0);
    const std::vector<Fragment> fragments = emit_varied(gpu, count, *backend);
    if (fragments.empty()) GTEST_SKIP() << "this GPU has no kernel for it";
    const Code code = compile_all(fragments, *backend);
    const Tensor expected = expected_result(region);
    const std::vector<Tensor> contents = random_contents(region);
    for (size_t k = 0; k < fragments.size(); ++k) {
      const Tensor result = run_fragment(region, fragments[k], code, contents, *backend);
      EXPECT_LT(error_of(result, expected), GetParam().tolerance) << tactics_[k].name;
    }
  }

  std::vector<Tactic> tactics_;
};

using GpuKernels = Kernels;

TEST_P(Kernels, CompileForHopperAndAmpere) {
  const bool is_fp8 = GetParam().region.operands[0].type == DType::f8e4m3;
  for (const int capability : {90, is_fp8 ? 89 : 80}) {
    const auto backend = cuda::make_offline_backend(capability);
    const auto fragments = emit_varied(gpu_with(capability), capability == 90 ? 1 : 2, *backend);
    EXPECT_FALSE(fragments.empty());
    EXPECT_NO_THROW(compile_all(fragments, *backend));
  }
}

TEST(SplitProducts, CompileInEveryTypeAndEndInAKernelThatAdds) {
  const auto backend = cuda::make_offline_backend(89);
  std::vector<Fragment> fragments;
  for (const DType type : {DType::f16, DType::bf16, DType::i8, DType::f8e4m3}) {
    const Region region = MatMulCase{45, 4096, 70, Finish::gelu, type}.region();
    Choices choices({});
    const auto all = cuda::tensor_core_candidates({region, choices, gpu_with(89), -1, 3});
    const auto split = std::ranges::find_if(all, [](const cuda::EstimatedTactic& each) {
      return each.tactic.is_named("mma:32x32:w2x1x2") && each.tactic.name.ends_with(":k3");
    });
    ASSERT_NE(split, all.end()) << name_of(type);
    fragments.push_back(emit_fragment(region, split->tactic, *backend, choices));
    EXPECT_EQ(fragments.back().steps.size(), 2);
  }
  EXPECT_NO_THROW(compile_all(fragments, *backend));
}

TEST_P(GpuKernels, MatchTheEvaluator) {
  if (cuda::gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_results(cuda::gpu_info(0), 8);
}

TEST_P(GpuKernels, MatchItAsALesserCard) {
  if (cuda::gpu_count() == 0 || !cuda::gpu_info(0).has_clusters()) GTEST_SKIP() << "no greater GPU";
  expect_right_results(cuda::acting_as(cuda::gpu_info(0), 89), 14);
}

/// For each tile of 128 queries, a letter for each step of 128 keys.
std::string kinds_of(const AttentionCase& attention) {
  const Region region = attention.region();
  const auto backend = cpu::make_backend();
  Choices choices({});
  Emitter emitter(*backend, choices, region.buffers);
  const View table = cuda::KeyBlocks(region).emit_tables(128, 128, emitter).kinds;
  const std::int64_t steps = ceil_div(attention.keys, 128);
  const std::int64_t count = emitter.buffers()[table.buffer].count;
  const ir::Expr at = ir::variable(0, count);
  emitter.loop({.domain = {count},
                .address = at,
                .value = cast(ir::load(table.buffer, DType::u8, {at}), DType::f32)});
  const Fragment fragment = emitter.finish();
  const Tensor kinds = run_fragment(region, fragment, compile_all({fragment}, *backend),
                                    random_contents(region), *backend);
  std::string letters;
  for (std::int64_t k = 0; k < count; ++k)
    letters += fmt::format("{}{}", k > 0 && k % steps == 0 ? " " : "", "-mpb"[kinds.integer(k)]);
  return letters;
}

TEST(KeyBlocks, AreEmptyMaskedPlainOrBinary) {
  using enum AttentionCase::Mask;
  EXPECT_EQ(kinds_of({1, 2, 401, 401, 8, causal}), "b--- pb-- ppb- pppb");
  // The last tile has queries that see no key, and so weigh them all alike.
  EXPECT_EQ(kinds_of({1, 1, 430, 391, 8, window}), "bbb- bbbb -bbb bbbb");
  EXPECT_EQ(kinds_of({1, 1, 100, 200, 8, additive}), "mm");
}

const auto kCaseName = [](const auto& info) { return info.param.name; };
INSTANTIATE_TEST_SUITE_P(All, Kernels, ::testing::ValuesIn(kernel_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(All, GpuKernels, ::testing::ValuesIn(kernel_cases()), kCaseName);

}  // namespace
}  // namespace dynotune::testing
