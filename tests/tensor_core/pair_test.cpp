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

  bool keeps_hidden() const { return first.buffers[1].role == ir::BufferRole::output; }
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

/// Later layers read its hidden tensor too.
PairCase keeping_hidden(PairCase pair) {
  pair.first.buffers[1].role = pair.second.buffers[1].role = ir::BufferRole::output;
  return pair;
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

PairCase then_depthwise(std::string name, const ConvCase& first, std::int64_t taps,
                        ConvCase windows, int multiprocessors = 132) {
  windows.input = first.region().kernel.domain;
  windows.filters = {windows.input[1], 1};
  windows.filters.resize(windows.input.size(), taps);
  return paired(std::move(name), first.region(), windows.in(first.type).region(), multiprocessors);
}

/// Each of the first product's inputs is a mean over `pixels`.
PairCase gate_case(std::string name, const MatMulCase& first, std::int64_t pixels) {
  Region pooled = first.region();
  ir::Expr& element = pooled.operands[0].element;
  const auto buffer = static_cast<int>(element->integer);
  pooled.buffers[buffer].count *= pixels;
  const ir::Index at = ir::axis_variables(pooled.operands[0].shape);
  const ir::Expr sum = ir::reduce(ir::Op::add, pixels, [&](const ir::Expr& pixel) {
    return ir::load(buffer, first.type, {(at[0] * pixels + pixel) * first.depth + at[1]});
  });
  // Random terms have a mean near zero, which would hide a fault in it.
  element = sum / std::sqrt(static_cast<double>(pixels));
  const MatMulCase second{first.rows, first.columns, first.depth, Finish::silu, first.type};
  return paired(std::move(name), std::move(pooled), second.region());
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
      keeping_hidden(mlp_case("kept_mlp", {530, 64, 256, residual}, 64, 1)),
      keeping_hidden(mlp_case("odd_kept_mlp", {77, 35, 150, residual}, 21)),
      mlp_case("few_rows", {3, 200, 40, residual}, 333),
      gate_case("gate", {2, 1152, 48, silu}, 49),
      gate_case("odd_gate", {3, 27, 5, relu}, 1301),
      gate_case("wide_bfloat_gate", {1, 232, 200, relu, DType::bf16}, 30),
      then_pointwise("windows_then_pointwise", {{2, 16, 13, 9}, {72, 16, 3, 3}, 2, 1, silu}, 24),
      then_pointwise("separable", {{3, 72, 14, 15}, {72, 1, 3, 3}, 1, 1}, 24, 2),
      then_pointwise("deep_separable", {{1, 328, 7, 7}, {328, 1, 3, 3}, 1, 1, gelu}, 136),
      then_pointwise("odd_separable", {{2, 27, 19, 12}, {27, 1, 5, 5}, 2, 2, silu}, 35, 2),
      then_pointwise(
          "dilated_bfloat_separable",
          ConvCase{{2, 40, 11, 17}, {40, 1, 3, 3}, 1, 2, residual, gated, 2, 1}.in(DType::bf16), 72,
          4),
      then_pointwise("line_separable", {{2, 20, 90}, {20, 1, 7}, 1, 3, bias, planar_float}, 16),
      then_depthwise("expansion", {{2, 24, 37, 45}, {144, 24, 1, 1}, 1, 0, silu}, 3,
                     {.pad = 1, .finish = silu}, 4),
      then_depthwise("deep_expansion", {{3, 192, 7, 7}, {200, 192, 1, 1}}, 5,
                     {.pad = 2, .finish = residual}, 4),
      then_depthwise("odd_bfloat_expansion",
                     ConvCase{{2, 35, 30, 19}, {43, 35, 1, 1}, 1, 0, residual}.in(DType::bf16), 5,
                     {.stride = 2, .pad = 1, .extra_pad_after = 1}),
      then_depthwise("stem_expansion", {{1, 3, 41, 50}, {32, 3, 3, 3}, 2, 1, silu, planar_float}, 3,
                     {.stride = 2}),
      then_depthwise("line_expansion", {{2, 16, 90}, {64, 16, 1}, 1, 0, gelu}, 7,
                     {.pad = 6, .dilation = 2}),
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
      for (int shown = 0; shown <= (each.keeps_hidden() ? 1 : 0); ++shown) {
        const Tensor result =
            run_fragment(each.second, fragments[k], code, contents, *backend, shown);
        EXPECT_LT(error_of(result, evaluated[shown]), tolerance) << tactics_[k].name;
      }
    }
  }

  std::vector<Tactic> tactics_;
};

using GpuPairs = Pairs;

TEST_P(Pairs, CompileAsOneKernelThatLeavesTheHiddenTensorAloneUnlessItIsKept) {
  for (const int capability : {90, 86}) {
    const auto backend = cuda::make_offline_backend(capability);
    const auto fragments = emit_varied(gpu_with(capability), 1, *backend);
    ASSERT_EQ(fragments.size(), 1);
    ASSERT_EQ(fragments[0].steps.size(), 1);
    EXPECT_EQ(std::ranges::count(fragments[0].steps[0].arguments, 1, &Argument::buffer),
              GetParam().keeps_hidden() ? 1 : 0);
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
           mlp_case("a bottleneck of many rows", {128, 64, 16}, 64),
           gate_case("a wide gate", {1, 512, 264}, 49),
           mlp_case("fp8", {128, 32, 128, Finish::relu, DType::f8e4m3}, 32),
           keeping_hidden(gate_case("a kept gate", {1, 64, 16}, 49)),
           keeping_hidden(then_pointwise("a kept depthwise layer", depthwise, 32)),
           then("two depthwise layers", depthwise),
           then_depthwise("too deep", {{1, 288, 8, 8}, {64, 288, 1, 1}}, 3, {}),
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
