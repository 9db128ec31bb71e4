#include "passes/calibration.h"

#include <numeric>
#include <random>

#include "passes/graph_tools.h"
#include "passes/precision.h"

namespace dynotune {
namespace {

using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Value;

constexpr std::int64_t kSampledElements = 1 << 17;

Value per_channel(ir::Graph& graph, Value activation, Op op, bool squared) {
  Shape rows = graph.shape(activation);
  const std::int64_t channels = std::exchange(rows[1], 1);
  return graph.map(DType::f32, {channels}, [&](const Index& channel) {
    return ir::reduce(op, element_count(rows), [&](const Expr& row) {
      Index at = ir::unflatten(row, rows);
      at[1] = channel[0];
      const Expr element = graph.at(activation, at);
      return squared ? element * element : element;
    });
  });
}

Value sample_of(ir::Graph& graph, Value activation) {
  const Shape shape = graph.shape(activation);
  const std::int64_t count = element_count(shape);
  // A step that shares a factor with an axis would never meet some of its channels or columns.
  std::int64_t step = ceil_div(count, kSampledElements);
  while (std::gcd(step, count) > 1) ++step;
  return graph.map(DType::f32, {ceil_div(count, step)}, [&](const Index& at) {
    return graph.at(activation, ir::unflatten(at[0] * step, shape));
  });
}

Value products_with_mixtures(ir::Graph& graph, Value activation) {
  const Shape shape = graph.shape(activation);
  Tensor signs(DType::i8, {kFactors, shape[1]});
  std::minstd_rand random;
  for (std::int64_t at = 0; at < signs.count(); ++at) signs.set_integer(at, random() % 2 * 2 - 1);
  const Value mixing = graph.constant(std::move(signs));
  const Value mixtures = graph.map(DType::f32, {shape[0], kFactors}, [&](const Index& at) {
    return ir::reduce(Op::add, shape[1], [&](const Expr& k) {
      return graph.at(activation, {at[0], k}) * cast(graph.at(mixing, {at[1], k}), DType::f32);
    });
  });
  const auto products_of = [&](Value left) {
    return graph.map(DType::f32, {graph.shape(left)[1], kFactors}, [&](const Index& at) {
      return ir::reduce(Op::add, shape[0], [&](const Expr& row) {
        return graph.at(left, {row, at[0]}) * graph.at(mixtures, {row, at[1]});
      });
    });
  };
  return graph.concat({products_of(activation), products_of(mixtures)}, 0);
}

}  // namespace

void to_json(Json& json, const SiteStatistics& statistics) {
  const auto& [largest, ranges, lows, highs, means, mean_squares, factors] = statistics;
  json = largest;
  if (!statistics.is_detailed()) return;
  json = {{"largest", largest}, {"ranges", ranges}, {"lows", lows},
          {"highs", highs},     {"means", means},   {"mean_squares", mean_squares}};
  if (!factors.empty()) json["factors"] = factors;
}

void from_json(const Json& json, SiteStatistics& statistics) {
  statistics = {};
  (json.is_number() ? json : json.at("largest")).get_to(statistics.largest);
  if (json.is_number()) return;
  json.at("ranges").get_to(statistics.ranges);
  json.at("lows").get_to(statistics.lows);
  json.at("highs").get_to(statistics.highs);
  json.at("means").get_to(statistics.means);
  json.at("mean_squares").get_to(statistics.mean_squares);
  statistics.factors = json.value("factors", statistics.factors);
}

ir::Graph with_calibration_outputs(const ir::Graph& graph, Detail detail) {
  const bool details = detail > Detail::ranges;
  const passes::Readers readers(graph);
  ir::Graph probed;
  for (int number = 0; number < graph.size(); ++number) probed.add(graph[Value{number}]);
  // A recurrence has many products at one site, so each output is numbered too.
  for (int number = 0; number < graph.size(); ++number) {
    const ir::Node& node = graph[Value{number}];
    if (!readers.is_live(Value{number}) ||
        !passes::suits(details ? Precision::int8 : Precision::fp8, graph, node))
      continue;
    const auto show = [&](Observed what, Value value) {
      probed.add_output(
          {fmt::format("{}{} {}", static_cast<char>(what), number, passes::site_of(node)), value});
    };
    const Value activation = node.inputs[0];
    show(Observed::lows, per_channel(probed, activation, Op::min, false));
    show(Observed::highs, per_channel(probed, activation, Op::max, false));
    if (!details) continue;
    show(Observed::sums, per_channel(probed, activation, Op::add, false));
    show(Observed::squares, per_channel(probed, activation, Op::add, true));
    show(Observed::sample, sample_of(probed, activation));
    if (detail == Detail::factors && passes::suits(Precision::int4, graph, node))
      show(Observed::products, products_with_mixtures(probed, activation));
    const Shape shape = graph.shape(activation);
    show(Observed::rows,
         probed.map(DType::i64, {}, [&](const Index&) { return element_count(shape) / shape[1]; }));
  }
  for (const ir::Output& output : graph.outputs()) {
    if (ir::is_built_in_state(output.name)) probed.add_output(output);
  }
  return probed;
}

}  // namespace dynotune
