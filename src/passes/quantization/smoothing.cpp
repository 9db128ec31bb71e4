// SmoothQuant's factor is the activation's magnitude to the power of a strength, over the weights'
// to the rest of 1. Too weak a one leaves the outliers, and too strong a one spoils the weights,
// and where that lies differs from layer to layer. So the rounding noise of a few is predicted.
#include "passes/quantization/smoothing.h"

#include <algorithm>

#include "base/error.h"
#include "passes/quantization/knobs.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Value;

const Knob kSmoothing(rounding_knob(
    "quant:smoothing", {"auto", "off", "0.5", "0.75", "0.9"},
    "How much of the spread between a linear layer's input channels moves into its weights before "
    "both are rounded to int8; auto is what should give a layer with outlier channels the least "
    "error. It takes the "
    "place of clipping."));

/// The first trial is no smoothing, and the others are strengths from 0.5 on.
constexpr int kStrengthTrials = 6;
constexpr double kStrengthStep = 0.1;

std::vector<double> magnitudes_of(const SiteStatistics& statistics) {
  std::vector<double> magnitudes;
  magnitudes.reserve(statistics.lows.size());
  for (size_t k = 0; k < statistics.lows.size(); ++k) {
    magnitudes.push_back(std::max(
        {-statistics.lows[k], statistics.highs.at(k), statistics.largest / 1024, kTiniest}));
  }
  return magnitudes;
}

bool has_outliers(const SiteStatistics& statistics) {
  const auto is_quiet = [&](double magnitude) { return 2 * magnitude < statistics.largest; };
  return std::ranges::any_of(magnitudes_of(statistics), is_quiet);
}

class Smoother {
 public:
  Smoother(ir::Graph& graph, const ir::Node& layer, const SiteStatistics& statistics)
      : graph_(graph), layer_(layer), statistics_(statistics) {
    magnitudes_ = channel_constant(graph, layer, magnitudes_of(statistics));
    weight_magnitudes_ =
        over_row(Op::max, [](const Expr& w) { return max(ir::unary(Op::abs, w), 1e-5); });
  }

  Value of_strength(double strength) {
    return graph_.map(DType::f32, {channels_},
                      [&](const Index& at) { return factor(at[0], strength); });
  }

  Value of_least_error() {
    const Value factors =
        graph_.map(DType::f32, {kStrengthTrials, channels_}, [&](const Index& at) {
          const Expr strength = cast(at[0] - 1, DType::f32) * kStrengthStep + 0.5;
          return select(at[0] < 1, ir::real_constant(DType::f32, 1), factor(at[1], strength));
        });
    const Value errors = predicted_errors(factors);
    const Value best = graph_.map(DType::i32, {}, [&](const Index&) {
      const Expr least = ir::reduce(Op::min, kStrengthTrials,
                                    [&](const Expr& trial) { return graph_.at(errors, {trial}); });
      return ir::reduce(Op::max, kStrengthTrials, [&](const Expr& trial) {
        return select(equal(graph_.at(errors, {trial}), least), trial, 0);
      });
    });
    return graph_.map(DType::f32, {channels_}, [&](const Index& at) {
      return graph_.at(factors,
                       {ir::to_index(graph_.at(best, {}), {0, kStrengthTrials - 1}), at[0]});
    });
  }

 private:
  Expr weight(const Expr& k, const Expr& column) const {
    return graph_.at(layer_.inputs[1], {k, column});
  }

  Value over_row(Op op, const std::function<Expr(const Expr&)>& term) {
    return graph_.map(DType::f32, {channels_}, [&](const Index& at) {
      return ir::reduce(op, columns_,
                        [&](const Expr& column) { return term(weight(at[0], column)); });
    });
  }

  Expr factor(const Expr& k, const Expr& strength) const {
    const Expr power = cast(strength, DType::f32);
    return ir::binary(Op::pow, graph_.at(magnitudes_, {k}), power) /
           ir::binary(Op::pow, graph_.at(weight_magnitudes_, {k}), 1 - power);
  }

  /// Each operand's squared step, times the energy of the other operand that it meets.
  Value predicted_errors(Value factors) {
    const Value lows = channel_constant(graph_, layer_, statistics_.lows);
    const Value highs = channel_constant(graph_, layer_, statistics_.highs);
    const Value energies = channel_constant(graph_, layer_, statistics_.mean_squares);
    const Value weight_energies = over_row(Op::add, [](const Expr& w) { return w * w; });
    const auto over_channels = [&](Op op, const Expr& trial, const auto& term) {
      return ir::reduce(op, channels_,
                        [&](const Expr& k) { return term(k, graph_.at(factors, {trial, k})); });
    };
    const Value weight_steps =
        graph_.map(DType::f32, {kStrengthTrials, columns_}, [&](const Index& at) {
          return over_channels(Op::max, at[0], [&](const Expr& k, const Expr& own) {
            return ir::unary(Op::abs, weight(k, at[1])) * own / 127;
          });
        });
    return graph_.map(DType::f32, {kStrengthTrials}, [&](const Index& at) {
      const auto scaled = [&](Op op, Value values, int power) {
        return over_channels(op, at[0], [&](const Expr& k, const Expr& own) {
          return graph_.at(values, {k}) * ir::binary(Op::pow, own, power);
        });
      };
      const Expr step = (scaled(Op::max, highs, -1) - scaled(Op::min, lows, -1)) / 255;
      const Expr weight_noise = ir::reduce(Op::add, columns_, [&](const Expr& column) {
        return ir::binary(Op::pow, graph_.at(weight_steps, {at[0], column}), 2);
      });
      return step * step * scaled(Op::add, weight_energies, 2) +
             weight_noise * scaled(Op::add, energies, -2);
    });
  }

  ir::Graph& graph_;
  const ir::Node& layer_;
  const SiteStatistics& statistics_;
  std::int64_t channels_ = graph_[layer_.inputs[0]].shape[1];
  std::int64_t columns_ = layer_.shape[1];
  Value magnitudes_{};
  Value weight_magnitudes_{};
};

}  // namespace

Value channel_constant(ir::Graph& graph, const ir::Node& layer, const std::vector<double>& values) {
  if (std::ssize(values) != graph[layer.inputs[0]].shape[1])
    fail<InputError>("site {} was calibrated for other channels than it has", site_of(layer));
  return graph.constant(Tensor::of_reals(DType::f32, {std::ssize(values)}, values));
}

std::optional<Value> smoothing_for(ir::Graph& graph, const ir::Node& layer,
                                   const SiteStatistics& statistics, Choices& choices) {
  const std::string strength = choices.get(kSmoothing, site_of(layer));
  if (strength == "off" || (strength == "auto" && !has_outliers(statistics))) return std::nullopt;
  graph.set_origins(layer.origins);
  Smoother smoother(graph, layer, statistics);
  return strength == "auto" ? smoother.of_least_error() : smoother.of_strength(std::stod(strength));
}

}  // namespace dynotune::passes
