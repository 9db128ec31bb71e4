// Error-compensated rounding, as GPTQ does it: channels are rounded in order, and those still to
// come make up for the errors so far. Two things keep that a recipe, cheap enough to run at load.
// The activation's second moments are taken as a diagonal plus a few factors, so all that a column
// must remember is its error along each factor. And channels go in a few groups, not one by one.
#include "passes/quantization/compensation.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "passes/graph_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Value;
using Factors = std::array<double, kFactors>;

/// Where each group ends. Nothing makes up for the last one, so it is small.
constexpr std::array kGroupEnds{0.5, 0.75, 0.875, 1.0};
constexpr double kDamping = 0.05;

double dot_of(const Factors& a, const Factors& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The second moments, and for each channel how far it moves for an error along each factor.
struct Feedback {
  std::vector<double> factors;
  std::vector<double> gains;

  Feedback(const SiteStatistics& statistics, const Shape& starts) {
    const std::vector<double>& squares = statistics.mean_squares;
    const double least = 1e-3 * std::reduce(squares.begin(), squares.end()) / squares.size();
    std::vector<Factors> rows(squares.size());
    std::vector<double> own;
    for (size_t k = 0; k < rows.size(); ++k) {
      for (size_t c = 0; c < kFactors; ++c) {
        rows[k][c] = statistics.factors[k * kFactors + c] * std::sqrt(squares[k]) / kWholeFactor;
        factors.push_back(rows[k][c]);
      }
      own.push_back(std::max(squares[k] - dot_of(rows[k], rows[k]), 0.0) + kDamping * squares[k] +
                    std::max(least, 1e-30));
    }
    // The inverse of I + sum(u u' / own) over the channels still to come, by Sherman and Morrison.
    std::array<Factors, kFactors> inverse{};
    for (size_t c = 0; c < kFactors; ++c) inverse[c][c] = 1;
    gains.resize(factors.size());
    for (size_t group = starts.size() - 1; group-- > 0;) {
      for (std::int64_t k = starts[group]; k < starts[group + 1]; ++k) {
        Factors moved;
        for (size_t c = 0; c < kFactors; ++c) moved[c] = dot_of(inverse[c], rows[k]);
        const double pivot = own[k] + dot_of(moved, rows[k]);
        for (size_t c = 0; c < kFactors * kFactors; ++c)
          inverse[c / kFactors][c % kFactors] -= moved[c / kFactors] * moved[c % kFactors] / pivot;
      }
      for (size_t at = starts[group] * kFactors; at < starts[group + 1] * kFactors; ++at)
        gains[at] = dot_of(inverse[at % kFactors], rows[at / kFactors]) / own[at / kFactors];
    }
  }
};

}  // namespace

Value compensated_codes(ir::Graph& graph, const ir::Node& layer, const SiteStatistics& statistics,
                        const Rounding& rounding) {
  const Value weights = layer.inputs[1];
  const Shape shape = graph.shape(weights);
  const Shape by_factor{shape[0], kFactors};
  if (std::ssize(statistics.factors) != element_count(by_factor) ||
      std::ssize(statistics.mean_squares) != shape[0])
    fail<InputError>("site {} was calibrated for other channels than it has", site_of(layer));
  Shape starts{0};
  for (const double end : kGroupEnds) starts.push_back(std::llround(end * shape[0]));
  const Feedback feedback(statistics, starts);
  const Value factors = graph.constant(Tensor::of_reals(DType::bf16, by_factor, feedback.factors));
  const Value gains = graph.constant(Tensor::of_reals(DType::bf16, by_factor, feedback.gains));

  std::vector<Value> groups;
  Value errors = graph.constant(Tensor(DType::f32, {}));
  for (size_t group = 0; group < kGroupEnds.size(); ++group) {
    const std::int64_t first = starts[group];
    const std::int64_t count = starts[group + 1] - first;
    const Value codes = graph.map(DType::u8, {count, shape[1]}, [&](const Index& own) {
      const Index at{own[0] + first, own[1]};
      const Expr shift = ir::reduce(ir::Op::add, group > 0 ? kFactors : 0, [&](const Expr& c) {
        return graph.at(gains, {at[0], c}) * graph.broadcast_at(errors, {c, at[1]});
      });
      return rounding.code(at, graph.at(weights, at) + shift);
    });
    groups.push_back(codes);
    errors = graph.map(DType::f32, {kFactors, shape[1]}, [&](const Index& own) {
      return graph.broadcast_at(errors, own) + ir::reduce(ir::Op::add, count, [&](const Expr& k) {
               const Index at{k + first, own[1]};
               return graph.at(factors, {at[0], own[0]}) *
                      (graph.at(weights, at) - rounding.real(at, graph.at(codes, {k, own[1]})));
             });
    });
  }
  return graph.concat(groups, 0);
}

}  // namespace dynotune::passes
