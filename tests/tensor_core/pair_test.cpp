// The kernels that run two layers as one.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "cuda/tensor_core/product_pair.h"
#include "ir/evaluate.h"
#include "tensor_core/cases.h"
#include "tensor_core/fragments.h"

namespace dynotune::testing {
namespace {

struct PairCase {
  std::string name;
  Region first;
  Region second;
  /// With few, small layers too give each block many tiles.
  int multiprocessors = 132;
};

/// Makes the result of `first` the input of `second`, and numbers their buffers alike.
PairCase paired(std::string name, Region first, Region second, int multiprocessors = 132) {
  const int shift = static_cast<int>(second.buffers.size()) - 1;
  first.transform([&](const ir::Expr& expr) {
    return ir::replace_loads(expr, [&](const ir::Expr& load) {
      const auto buffer = static_cast<int>(load->integer);
      return buffer < 0 ? load : ir::load(buffer + shift, load->type, load->operands);
    });
  });
  first.kernel.buffer = 1;
  second.buffers.insert(second.buffers.end(), first.buffers.begin() + 1, first.buffers.end());
  first.buffers = second.buffers;
  return {std::move(name), std::move(first), std::move(second), multiprocessors};
}

PairCase mlp_case(std::string name, const MatMulCase& first, std::int64_t columns,
                  int multiprocessors = 132) {
  const MatMulCase second{first.rows, first.columns, columns, Finish::residual, first.type};
  return paired(std::move(name), first.region(), second.region(), multiprocessors);
}

PairCase then_pointwise(std::string name, const ConvCase& first, std::int64_t columns,
                        int multiprocessors = 132) {
  const Shape hidden = first.region().kernel.domain;
  Shape filters{columns, hidden[1]};
  filters.resize(hidden.size(), 1);
  return paired(std::move(name), first.region(),
                ConvCase{hidden, filters, 1, 0, Finish::residual}.in(first.type).region(),
                multiprocessors);
}

std::vector<PairCase> pair_cases() {
  using enum Finish;
  using enum ConvCase::Input;
  Region infinite_at_zero = MatMulCase{70, 24, 40, sums}.region();
  const ir::Expr sum = infinite_at_zero.kernel.value;
  infinite_at_zero.kernel.value = ir::unary(ir::Op::log, sum * sum) * 0.01 + sum * 10.0;
  return {
      mlp_case("mlp", {77, 96, 384, gelu}, 96),
      mlp_case("odd_mlp", {333, 35, 150, silu, DType::f16, 3}, 21, 1),
      mlp_case("streamed_mlp", {270, 40, 840, relu}, 104, 1),
      mlp_case("wide_bfloat_mlp", {70, 192, 330, gelu, DType::bf16}, 200),
      mlp_case("mlp_with_inner_residual", {150, 16, 64, residual}, 16, 2),
      paired("mlp_with_infinite_padding", infinite_at_zero, MatMulCase{70, 40, 24}.region()),
      then_pointwise("windows_then_pointwise", {{2, 16, 13, 9}, {72, 16, 3, 3}, 2, 1, silu}, 24),
      then_pointwise("separable", {{3, 72, 14, 15}, {72, 1, 3, 3}, 1, 1}, 24, 2),
      then_pointwise("deep_separable", {{1, 328, 7, 7}, {328, 1, 3, 3}, 1, 1, gelu}, 136),
      then_pointwise("odd_separable", {{2, 27, 19, 12}, {27, 1, 5, 5}, 2, 2, silu}, 35, 2),
      then_pointwise(
          "dilated_bfloat_separable",
          ConvCase{{2, 40, 11, 17}, {40, 1, 3, 3}, 1, 2, residual, gated, 2, 1}.in(DType::bf16), 72,
          4),
      then_pointwise("line_separable", {{2, 20, 90}, {20, 1, 7}, 1, 3, bias, planar_float}, 16),
      paired("depthwise_then_matmul", ConvCase{{2, 64, 9, 8}, {64, 1, 3, 3}, 1, 1, gelu}.region(),
             MatMulCase{144, 64, 32, residual}.region()),
  };
}

class Pairs : public ::testing::TestWithParam<PairCase> {
 protected:
  /// Sets `tactics_`, and emits each.
  std::vector<Fragment> emit_varied(cuda::GpuInfo gpu, size_t count, Backend& backend) {
    const PairCase& each = GetParam();
    gpu.multiprocessors = std::min(gpu.multiprocessors, each.multiprocessors);
    Choices choices({});
    tactics_ = varied_tactics(cuda::pair_candidates(each.first, each.second, gpu), count);
    std::vector<Fragment> fragments;
    fragments.reserve(tactics_.size());
    for (const Tactic& tactic : tactics_)
      fragments.push_back(emit_fragment(each.second, tactic, backend, choices));
    return fragments;
  }

  void expect_right_results(const cuda::GpuInfo& gpu, size_t count) {
    const PairCase& each = GetParam();
    const auto backend = cuda::make_backend(0);
    const std::vector<Fragment> fragments = emit_varied(gpu, count, *backend);
    ASSERT_FALSE(fragments.empty());
    const Code code = compile_all(fragments, *backend);
    std::vector<Tensor> evaluated = random_contents(each.second);
    ir::evaluate_kernel(each.first.as_loop(), evaluated);
    ir::evaluate_kernel(each.second.as_loop(), evaluated);
    const std::vector<Tensor> contents = random_contents(each.second);
    const double tolerance = each.first.precision == Precision::bf16 ? 6e-3 : 1e-3;
    for (size_t k = 0; k < fragments.size(); ++k) {
      const Tensor result = run_fragment(each.second, fragments[k], code, contents, *backend);
      EXPECT_LT(error_of(result, evaluated[0]), tolerance) << tactics_[k].name;
    }
  }

  std::vector<Tactic> tactics_;
};

using GpuPairs = Pairs;

TEST_P(Pairs, CompileAsOneKernelThatLeavesTheHiddenTensorAlone) {
  for (const int capability : {90, 86}) {
    const auto backend = cuda::make_offline_backend(capability);
    const auto fragments = emit_varied(gpu_with(capability), 1, *backend);
    ASSERT_EQ(fragments.size(), 1);
    ASSERT_EQ(fragments[0].steps.size(), 1);
    EXPECT_THAT(fragments[0].steps[0].arguments,
                ::testing::Each(::testing::Field(&Argument::buffer, ::testing::Ne(1))));
    EXPECT_NO_THROW(compile_all(fragments, *backend));
  }
}

TEST(OtherPairs, HaveNoKernel) {
  const ConvCase depthwise{{1, 32, 8, 8}, {32, 1, 3, 3}, 1, 1};
  const auto then = [&](std::string name, const ConvCase& second) {
    return paired(std::move(name), depthwise.region(), second.region());
  };
  for (const PairCase& each : {
           mlp_case("too wide", {128, 768, 3072}, 768),
           mlp_case("a bottleneck", {128, 64, 16}, 64),
           mlp_case("fp8", {128, 32, 128, Finish::relu, DType::f8e4m3}, 32),
           then("windows", {{1, 32, 8, 8}, {32, 32, 3, 3}, 1, 1}),
           then("a stride", {{1, 32, 8, 8}, {32, 32, 1, 1}, 2}),
           then("groups", {{1, 32, 8, 8}, {64, 16, 1, 1}}),
           then("a gate", {{1, 32, 8, 8}, {32, 32, 1, 1}, 1, 0, {}, ConvCase::Input::gated}),
           then_pointwise("two filters to a channel", {{1, 32, 8, 8}, {64, 1, 3, 3}, 1, 1}, 32),
           paired("other rows", depthwise.region(), MatMulCase{32, 64, 32}.region()),
       }) {
    EXPECT_TRUE(cuda::pair_candidates(each.first, each.second, gpu_with(90)).empty()) << each.name;
  }
}

TEST_P(GpuPairs, MatchTheEvaluator) {
  if (cuda::gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_results(cuda::gpu_info(0), 12);
}

TEST_P(GpuPairs, MatchItAsALesserCard) {
  if (cuda::gpu_count() == 0 || !cuda::gpu_info(0).has_clusters()) GTEST_SKIP() << "no greater GPU";
  expect_right_results(cuda::acting_as(cuda::gpu_info(0), 86), 4);
}

const auto kPairName = [](const auto& info) { return info.param.name; };
INSTANTIATE_TEST_SUITE_P(All, Pairs, ::testing::ValuesIn(pair_cases()), kPairName);
INSTANTIATE_TEST_SUITE_P(All, GpuPairs, ::testing::ValuesIn(pair_cases()), kPairName);

}  // namespace
}  // namespace dynotune::testing
