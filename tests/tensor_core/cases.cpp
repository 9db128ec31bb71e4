#include "tensor_core/cases.h"

#include <random>
#include <ranges>
#include <set>
#include <sstream>

#include "base/error.h"
#include "ir/evaluate.h"

namespace dynotune::testing {
namespace {

/// The parts of a tactic's name, alone and in pairs.
std::set<std::string> features_of(const std::string& name) {
  std::vector<std::string> words;
  std::istringstream text(name);
  for (std::string word; std::getline(text, word, ':');) {
    const bool is_size = std::isdigit(static_cast<unsigned char>(word[0])) != 0;
    words.push_back(is_size ? word.substr(0, word.find('x')) : word);
  }
  std::set<std::string> features;
  for (const std::string& a : words) {
    for (const std::string& b : words) features.insert(fmt::format("{} {} {}", words[0], a, b));
  }
  return features;
}

}  // namespace

std::vector<KernelCase> kernel_cases() {
  using enum Finish;
  using enum ConvCase::Input;
  using Mask = AttentionCase::Mask;
  return {
      {"ragged_matmul", MatMulCase{77, 520, 136, residual}.region()},
      {"misaligned_matmul", MatMulCase{133, 70, 50, gelu, DType::f16, 3}.region()},
      {"one_row", MatMulCase{1, 1000, 1001}.region()},
      {"persistent_matmul", MatMulCase{700, 72, 264, residual, DType::f16, 8}.region(), 4},
      {"shallow_matmul", MatMulCase{3000, 16, 24, relu}.region(), 4},
      {"bfloat_matmul", MatMulCase{150, 136, 72, silu, DType::bf16}.region(), 2, "", 6e-3},
      {"fp8_matmul", MatMulCase{200, 272, 104, residual, DType::f8e4m3}.region(), 4, "", 2e-3},
      {"uint8_matmul", MatMulCase{77, 2100, 136, sums, DType::u8}.region(), 132, "", 1e-12},
      {"int8_matmul", MatMulCase{700, 70, 264, sums, DType::i8, 3}.region(), 4, "", 1e-12},
      {"requantized_matmul", MatMulCase{333, 272, 72, codes, DType::i8}.region(), 4},
      {"dequantized_matmul", MatMulCase{130, 96, 50, gelu, DType::u8}.region()},
      {"uint8_conv", ConvCase{{3, 72, 14, 15}, {40, 72, 3, 3}, 1, 1, codes}.in(DType::u8).region(),
       2},
      {"int8_conv", ConvCase{{2, 24, 19, 12}, {33, 24, 3, 3}, 2, 1, sums}.in(DType::i8).region(),
       132, "", 1e-12},
      {"uint8_stem", ConvCase{{2, 3, 45, 38}, {24, 3, 7, 7}, 2, 0, codes}.in(DType::u8).region(),
       4},
      {"uint8_grouped_conv",
       ConvCase{{2, 72, 9, 7}, {72, 4, 3, 3}, 1, 1, codes}.in(DType::u8).region()},
      {"fp8_conv", ConvCase{{2, 80, 9, 7}, {48, 80, 3, 3}, 1, 1}.in(DType::f8e4m3).region(), 4, "",
       2e-3},
      {"fp16_sums", MatMulCase{600, 136, 200}.region(), 2, "-gemm:accumulate=fp16", 3e-3},
      {"deep_bfloat_matmul", MatMulCase{45, 1930, 70, gelu, DType::bf16}.region(), 132, "", 6e-3},
      {"deep_fp8_matmul", MatMulCase{40, 2064, 72, bias, DType::f8e4m3}.region(), 132, "", 2e-3},
      {"batched_matmul", BatchedMatMulCase{2, 3, {21, 40, 44, residual}}.region()},
      {"odd_batched_matmul",
       BatchedMatMulCase{1, 2, {19, 150, 37}, ir::Buffer::Role::weight}.region()},
      {"matmul_of_activations", BatchedMatMulCase{2, 1, {33, 70, 50, gelu}}.region()},
      {"wide_window_conv", ConvCase{{2, 16, 70}, {40, 16, 35}, 1, 17}.region()},
      {"conv_3x3", ConvCase{{2, 72, 9, 7}, {40, 72, 3, 3}, 1, 1, residual}.region()},
      {"persistent_conv", ConvCase{{3, 72, 14, 15}, {24, 72, 3, 3}, 1, 1}.region(), 2},
      {"strided_conv", ConvCase{{3, 24, 19, 12}, {72, 24, 3, 3}, 2, 1}.region()},
      {"dilated_conv",
       ConvCase{{2, 16, 15, 15}, {33, 16, 5, 3}, 1, 3, relu, channels_last, 2, 1}.region(), 4},
      {"grouped_conv", ConvCase{{2, 72, 9, 7}, {72, 4, 3, 3}, 1, 1, residual}.region()},
      {"wide_grouped_conv", ConvCase{{2, 120, 7, 9}, {120, 24, 3, 3}, 2, 1}.region()},
      {"dilated_grouped_conv",
       ConvCase{{2, 64, 21, 37}, {128, 16, 3, 3}, 1, 2, relu, planar_float, 2}.region(), 4},
      {"grouped_line_conv", ConvCase{{2, 48, 300}, {32, 24, 5}, 1, 2, bias}.region(), 4},
      {"conv_to_colours", ConvCase{{1, 16, 40, 70}, {3, 16, 3, 3}, 1, 1, bias}.region(), 4},
      {"deep_conv_to_colours", ConvCase{{1, 40, 19, 37}, {3, 40, 7, 7}, 1, 3, bias}.region(), 4},
      {"odd_grouped_conv", ConvCase{{1, 198, 5, 5}, {132, 3, 3, 3}, 1, 1}.region()},
      {"few_groups", ConvCase{{1, 30, 6, 6}, {50, 3, 3, 3}, 1, 1}.region()},
      {"line_conv", ConvCase{{2, 20, 90}, {16, 20, 5}, 1, 2}.region()},
      {"stem", ConvCase{{2, 3, 45, 38}, {24, 3, 7, 7}, 2, 3, relu, planar_float}.region(), 4},
      {"patches", ConvCase{{2, 3, 48, 64}, {40, 3, 16, 16}, 16, 0, bias, planar_float}.region()},
      {"gated_conv", ConvCase{{3, 40, 9, 9}, {24, 40, 1, 1}, 1, 0, residual, gated}.region()},
      {"padded_attention", AttentionCase{2, 2, 77, 45, 64, Mask::padding}.region(), 132, "", 2e-3},
      {"causal_grouped_attention", AttentionCase{1, 4, 130, 130, 16, Mask::causal, 2}.region(), 132,
       "", 2e-3},
      {"long_attention", AttentionCase{1, 1, 5, 301, 80, Mask::additive, 1, DType::bf16}.region(),
       132, "", 8e-3},
      {"long_causal_attention", AttentionCase{1, 2, 401, 401, 40, Mask::causal, 2}.region(), 132,
       "", 2e-3},
      {"bit_masked_attention", AttentionCase{2, 2, 77, 203, 32, Mask::bits}.region(), 132, "",
       2e-3},
      {"window_attention", AttentionCase{1, 1, 430, 391, 16, Mask::window}.region(), 132, "", 2e-3},
      {"long_padded_attention", AttentionCase{2, 1, 131, 600, 8, Mask::padding}.region(), 132, "",
       2e-3},
      {"deep_attention", AttentionCase{1, 1, 140, 370, 136}.region(), 132, "", 2e-3},
      {"odd_head_attention", AttentionCase{1, 2, 50, 33, 20}.region(), 132, "", 2e-3},
  };
}

cuda::GpuInfo gpu_with(int capability, int multiprocessors) {
  cuda::GpuInfo gpu = cuda::typical_gpu(capability);
  gpu.multiprocessors = multiprocessors;
  return gpu;
}

std::vector<Tactic> varied_tactics(std::vector<cuda::EstimatedTactic> candidates, size_t count) {
  std::ranges::stable_sort(candidates, {}, &cuda::EstimatedTactic::microseconds);
  std::vector<std::set<std::string>> unseen;
  unseen.reserve(candidates.size());
  for (const cuda::EstimatedTactic& each : candidates)
    unseen.push_back(features_of(each.tactic.name));
  std::vector<Tactic> chosen;
  std::set<std::string> kernels;
  while (chosen.size() < std::min(count, candidates.size())) {
    const auto kernel_of = [&](size_t k) {
      return candidates[k].tactic.name.substr(0, candidates[k].tactic.name.find(':'));
    };
    const auto novelty = [&](size_t k) {
      return std::pair(!kernels.contains(kernel_of(k)), unseen[k].size());
    };
    const size_t best =
        std::ranges::max(std::views::iota(size_t{0}, candidates.size()), {}, novelty);
    if (unseen[best].empty()) break;
    chosen.push_back(candidates[best].tactic);
    kernels.insert(kernel_of(best));
    for (const std::string& feature : std::exchange(unseen[best], {})) {
      for (auto& others : unseen) others.erase(feature);
    }
  }
  return chosen;
}

std::vector<Tensor> random_contents(const Region& region) {
  std::mt19937 random(7);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<Tensor> contents;
  for (const ir::Buffer& buffer : region.buffers) {
    Tensor& tensor = contents.emplace_back(buffer.type, Shape{buffer.count});
    for (std::int64_t at = 0; at < buffer.count; ++at) {
      if (is_float(buffer.type)) {
        tensor.set_real(at, contents.size() == 1 ? NAN : uniform(random));
      } else {
        // A third of the codes are at the ends of their range.
        const auto [low, high] = ir::code_range(buffer.type);
        const double share = std::clamp(0.5 + 0.75 * uniform(random), 0.0, 1.0);
        tensor.set_integer(at, low + std::lround(share * (high - low)));
      }
    }
  }
  return contents;
}

Tensor expected_result(const Region& region) {
  std::vector<Tensor> contents = random_contents(region);
  const auto* attention = region.as<ir::Attention>();
  if (attention == nullptr) {
    ir::evaluate_kernel(region.as_loop(), contents);
    return contents[0];
  }
  // As one loop nest it would work each softmax out again for every element of the result.
  const Shape& query = region.operands[0].shape;
  const Shape scores{query[0], query[1], query[2], region.operands[1].shape[2]};
  const ir::Index at = ir::axis_variables(scores);
  const auto stored = [&](const ir::Expr& value) {
    const int buffer = static_cast<int>(contents.size());
    contents.emplace_back(DType::f32, Shape{element_count(scores)});
    const ir::Expr address = ir::flatten(at, scores);
    ir::evaluate_kernel({.domain = scores, .buffer = buffer, .address = address, .value = value},
                        contents);
    return ir::load(buffer, DType::f32, {address});
  };
  const auto read = [&](int operand, const ir::Expr& row, const ir::Expr& column) {
    return ir::substitute(region.operands[operand].element, {at[0], at[1], row, column});
  };
  const ir::Expr product = ir::reduce(ir::Op::add, query[3], [&](const ir::Expr& d) {
    return read(0, at[2], d) * read(1, at[3], d);
  });
  const ir::Expr score = stored(ir::replace_loads(attention->score, [&](const ir::Expr& load) {
    return load->integer == ir::kAccumulator ? product : load;
  }));
  const ir::Expr weight = stored(ir::softmax_element(score, scores, 3));
  const ir::Expr column = ir::axis_variables(region.kernel.domain)[3];
  ir::evaluate_kernel(region.epilogue_of(ir::reduce(ir::Op::add, scores[3],
                                                    [&](const ir::Expr& key) {
                                                      return ir::substitute(weight, at[3], key) *
                                                             read(2, key, column);
                                                    })),
                      contents);
  return contents[0];
}

double error_of(const Tensor& result, const Tensor& expected) {
  double error = 0;
  double norm = 0;
  for (std::int64_t at = 0; at < expected.count(); ++at) {
    error += std::pow(result.real(at) - expected.real(at), 2);
    norm += std::pow(expected.real(at), 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace dynotune::testing
