// Under fp8 and int8 the weights have a scale for each column, and no zero point.
#include "base/error.h"
#include "ir/codes.h"
#include "passes/quantization/activations.h"
#include "passes/quantization/block_weights.h"
#include "passes/quantization/code_product.h"
#include "passes/quantization/knobs.h"
#include "passes/quantization/passes.h"
#include "passes/quantization/smoothing.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Value;

const Knob kBiasCorrection(
    rounding_knob("quant:bias_correction", {"on", "off"},
                  "Add back what rounding a layer's weights to int8 takes from its mean result."));

Value layer_of_codes(ir::Graph& graph, const ir::Node& layer, const RoundedActivation& activation,
                     const SiteStatistics& statistics, Choices& choices) {
  graph.set_origins(layer.origins);
  const bool is_int8 = ir::is_code(activation.codes.type);
  const size_t channel_axis = 1 - column_axis(layer);
  const auto smoothing = [&](const Index& at) {
    return activation.smoothing ? graph.at(*activation.smoothing, {at[channel_axis]}) : Expr(1);
  };
  const auto weight = [&](const Index& at) {
    return graph.at(layer.inputs[1], at) * smoothing(at);
  };
  const Value steps = graph.map(DType::f32, {layer.shape[1]}, [&](const Index& column) {
    const Expr largest = over_column(graph, layer, ir::Op::max, column[0], [&](const Index& at) {
      return ir::unary(ir::Op::abs, weight(at));
    });
    return ir::max(largest, kTiniest) / (is_int8 ? 127 : kLargestE4m3);
  });
  const auto step = [&](const Index& at) { return graph.at(steps, {at[column_axis(layer)]}); };
  const DType type = is_int8 ? DType::i8 : DType::f8e4m3;
  const Value codes = graph.map(type, graph.shape(layer.inputs[1]), [&](const Index& at) {
    const Expr real = weight(at) / step(at);
    return is_int8 ? ir::nearest_code(real, type) : cast(real, type);
  });
  const Index each = ir::axis_variables(graph.shape(codes));
  const Value result =
      product_of_codes(graph, layer, activation.codes,
                       {.code = graph.at(codes, each), .type = type, .scale = step(each)})
          .value();
  if (!is_int8 || !choices.on(kBiasCorrection, site_of(layer))) return result;

  const Value means = channel_constant(graph, layer, statistics.means);
  const Value lost = column_map(graph, layer, DType::f32, [&](const Expr& column) {
    return over_column(graph, layer, ir::Op::add, column, [&](const Index& at) {
      const Expr error = weight(at) - cast(graph.at(codes, at), DType::f32) * step(at);
      return error / smoothing(at) * graph.at(means, {at[channel_axis]});
    });
  });
  return graph.map(
      layer.type, layer.shape,
      [&](const Index& at) { return graph.at(result, at) + graph.broadcast_at(lost, at); },
      layer.valid);
}

/// Nothing for a site that can do without.
const SiteStatistics* statistics_for(const ir::Node& layer, Precision precision,
                                     const Calibration& calibration) {
  const auto found = calibration.find(site_of(layer));
  if (found != calibration.end() && (precision == Precision::fp8 || found->second.is_detailed()))
    return &found->second;
  // Release 0.1.0 calibrated no convolutions, and ran them in fp16.
  const bool is_older = precision == Precision::fp8 && layer.as<ir::Conv>() != nullptr;
  if (is_older || precision == Precision::int8_weights) return nullptr;
  fail<InputError>(
      "site {} is {}, which needs real sample inputs: its scales follow the values that the layer "
      "meets, and random inputs give other ones. A search needs two at least, to judge scales "
      "on samples that they were not taken from",
      site_of(layer), name_of(precision));
}

}  // namespace

Replacements quantize_products(ir::Graph& graph, const SitePrecisions& precisions, Choices& choices,
                               const Calibration& calibration) {
  Replacements replacements;
  const Readers readers(graph);
  ActivationRounder rounder(graph, readers, choices);
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<Value>(number);
    if (!readers.is_live(value) || !graph[value].is_heavy() || graph[value].is_constant ||
        size_of(graph.type(graph[value].inputs[0])) == 1)
      continue;
    ir::Node layer = graph[value];
    const Precision precision = precisions.wanted(graph, layer);
    if (!is_quantized(precision)) continue;
    const SiteStatistics* statistics = statistics_for(layer, precision, calibration);
    if (precision == Precision::int8_weights || precision == Precision::int4) {
      graph.set_origins(layer.origins);
      layer.inputs[1] =
          rounded_in_blocks(graph, layer, traits_of(precision).significant_bits,
                            statistics != nullptr ? *statistics : SiteStatistics(), choices);
      replacements[value] = graph.add(std::move(layer));
    } else if (statistics != nullptr) {
      const RoundedActivation activation = precision == Precision::fp8
                                               ? rounder.to_fp8(layer, *statistics)
                                               : rounder.to_int8(layer, *statistics);
      replacements[value] = layer_of_codes(graph, layer, activation, *statistics, choices);
    }
  }
  rounder.share_with_residuals(replacements);
  return replacements;
}

}  // namespace dynotune::passes
