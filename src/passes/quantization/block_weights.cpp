#include "passes/quantization/block_weights.h"

#include <numeric>

#include "ir/codes.h"
#include "passes/quantization/compensation.h"
#include "passes/quantization/knobs.h"
#include "passes/quantization/smoothing.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Value;

const Knob kBlock(rounding_knob(
    "quant:block", {"32", "64", "128"},
    "How many weights of a column share a scale and a zero point, under int4 and int8_weights."));

const Knob kWeightRange(rounding_knob(
    "quant:weight_range", {"least_error", "full"},
    "Which of a block's weights int4 covers: the range that gives the calibration samples the "
    "least error, or all of them."));

const Knob kWeightRounding(rounding_knob(
    "quant:weight_rounding", {"compensated", "nearest"},
    "Whether int4 rounds a column's weights such that their errors cancel on the calibration "
    "samples, or each to its nearest code."));

/// Each end of a block's range is tried at so many places, this far apart.
constexpr int kEnds = 4;
constexpr double kShrinking = 0.07;

/// How one block is rounded.
struct BlockGrid {
  Expr scale;
  Expr zero;
  int top = 0;

  BlockGrid(const Expr& low, const Expr& high, int bits)
      : scale(max(high - low, kTiniest) / ((1 << bits) - 1)),
        zero(ir::unary(Op::round, -low / scale)),
        top((1 << bits) - 1) {}

  Expr code(const Expr& weight) const {
    return min(max(ir::unary(Op::round, weight / scale) + zero, 0), top);
  }
  Expr real(const Expr& code) const { return (code - zero) * scale; }
  Expr error(const Expr& weight) const { return real(code(weight)) - weight; }
};

}  // namespace

Value rounded_in_blocks(ir::Graph& graph, const ir::Node& layer, int bits,
                        const SiteStatistics& statistics, Choices& choices) {
  const Value weights = layer.inputs[1];
  const Shape shape = graph.shape(weights);
  const std::string site = site_of(layer);
  const std::int64_t block = std::gcd(shape[0], std::stoi(choices.get(kBlock, site)));
  const Shape blocks{shape[0] / block, shape[1]};
  const auto over_block = [&](Op op, const Index& at, const auto& term) {
    return ir::reduce(op, block, [&](const Expr& within) {
      const Expr k = at[0] * block + within;
      return term(graph.at(weights, {k, at[1]}), k);
    });
  };
  const auto end_of_range = [&](Op op) {
    return graph.map(DType::f32, blocks, [&](const Index& at) {
      return ir::binary(op, over_block(op, at, [](const Expr& w, const Expr&) { return w; }), 0);
    });
  };
  const Value lows = end_of_range(Op::min);
  const Value highs = end_of_range(Op::max);
  const auto grid = [&](const Index& at, const Expr& trial) {
    const auto shrunk = [&](Value ends, const Expr& steps) {
      return graph.at(ends, {at[0], at[1]}) * (1 - cast(steps, DType::f32) * kShrinking);
    };
    return BlockGrid(shrunk(lows, ir::floor_div(trial, kEnds)),
                     shrunk(highs, ir::floor_mod(trial, kEnds)), bits);
  };

  Expr best = 0;
  if (bits < 8 && choices.get(kWeightRange, site) == "least_error") {
    constexpr int kTrials = kEnds * kEnds;
    const Value importance = channel_constant(graph, layer, statistics.mean_squares);
    const Value chosen = graph.map(DType::i32, blocks, [&](const Index& at) {
      // The trial rides in the low bits of its error, so that one reduction finds both.
      const Expr span = max(graph.at(highs, at) - graph.at(lows, at), kTiniest);
      const Expr total = over_block(
          Op::add, at, [&](const Expr&, const Expr& k) { return graph.at(importance, {k}); });
      const Expr unit = (1 << 24) / max(total * span * span, 1e-30);
      const Expr least = ir::reduce(Op::min, kTrials, [&](const Expr& trial) {
        const Expr error = over_block(Op::add, at, [&](const Expr& weight, const Expr& k) {
          const Expr own = grid(at, trial).error(weight);
          return own * own * graph.at(importance, {k});
        });
        return cast(error * unit, DType::i32) * kTrials + cast(trial, DType::i32);
      });
      return least && (kTrials - 1);
    });
    best = ir::to_index(graph.at(chosen, ir::axis_variables(blocks)), {0, kTrials - 1});
  }
  const BlockGrid found = grid(ir::axis_variables(blocks), best);
  const Value scales = graph.map(DType::f32, blocks, [&](const Index&) { return found.scale; });
  const Value zeros = graph.map(DType::u8, blocks, [&](const Index&) { return found.zero; });
  const auto stored = [&](const Index& at) {
    const Index own{ir::floor_div(at[0], block), at[1]};
    BlockGrid result = found;
    result.scale = graph.at(scales, own);
    result.zero = cast(graph.at(zeros, own), DType::f32);
    return result;
  };
  const Rounding rounding{
      [&](const Index& at, const Expr& real) { return stored(at).code(real); },
      [&](const Index& at, const Expr& code) { return stored(at).real(cast(code, DType::f32)); }};
  std::optional<Value> codes;
  if (bits < 8 && !statistics.factors.empty() &&
      choices.get(kWeightRounding, site) == "compensated")
    codes = compensated_codes(graph, layer, statistics, rounding);
  return graph.map(layer.type, shape, [&](const Index& at) {
    const Expr code = codes ? graph.at(*codes, at) : rounding.code(at, graph.at(weights, at));
    return rounding.real(at, cast(code, DType::u8) && found.top);
  });
}

}  // namespace dynotune::passes
