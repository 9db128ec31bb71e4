#include "passes/quantization/activations.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/quantization/knobs.h"
#include "passes/quantization/smoothing.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Value;

const Knob kClip(rounding_knob(
    "quant:clip", {"none", "least_error", "percentile"},
    "Which of an activation's values int8 covers: all that calibration saw, the range with the "
    "least squared error, or all but the outermost 0.01% at each end."));

const Knob kScales(rounding_knob(
    "quant:scales", {"tensor", "token"},
    "Whether a linear layer's int8 input has one calibrated scale, or one for each row that is "
    "found at run time."));

const Knob kResidualCodes(rounding_knob(
    "quant:residual", {"codes", "float"},
    "Whether a residual sum reads the eight-bit input of a convolution, or a float copy of it."));

/// Leaves room for twice what was seen. A float loses nothing to a coarse scale, and with few
/// distinct scales the layers of a model share their kernels.
double fp8_scale(double largest) {
  constexpr double kStep = 8;
  if (!(largest > 0)) return 1;
  return std::pow(kStep, std::ceil(std::log(2 * largest / kLargestE4m3) / std::log(kStep)));
}

bool pads(const ir::Node& layer) {
  const auto* conv = layer.as<ir::Conv>();
  return conv != nullptr &&
         std::ranges::max(conv->pads_before) + std::ranges::max(conv->pads_after) > 0;
}

/// The order of `source`'s axes, slowest first, in which `load` reads all of it over `domain`.
std::optional<std::vector<int>> order_read(const Expr& load, const Shape& source,
                                           const Shape& domain) {
  constexpr size_t kMostAxes = 4;
  if (source.size() > kMostAxes || element_count(source) != element_count(domain)) return {};
  std::vector<int> order(source.size());
  std::iota(order.begin(), order.end(), 0);
  const Expr position = ir::flatten(ir::axis_variables(domain), domain);
  do {
    if (ir::dot(load->operands, strides_in_order(source, order)).same_as(position)) return order;
  } while (std::ranges::next_permutation(order).found);
  return std::nullopt;
}

Expr magnitude(const Expr& real) { return ir::unary(Op::abs, real); }

}  // namespace

Expr ActivationRounder::Grid::encode(const Expr& real) const {
  const Expr steps = real * (1 / scale);
  return ir::is_code(type) ? ir::nearest_code(steps + zero, type) : steps;
}

Decoding ActivationRounder::Grid::decoding(const Expr& code) const {
  return {code, type, ir::real_constant(DType::f32, zero), ir::real_constant(DType::f32, scale)};
}

RoundedActivation ActivationRounder::to_fp8(const ir::Node& layer,
                                            const SiteStatistics& statistics) {
  return {on_grid(layer, {DType::f8e4m3, fp8_scale(statistics.largest)})};
}

RoundedActivation ActivationRounder::to_int8(const ir::Node& layer,
                                             const SiteStatistics& statistics) {
  const std::string site = site_of(layer);
  if (layer.as<ir::MatMul>() != nullptr) {
    const std::optional<Value> smoothing = smoothing_for(graph_, layer, statistics, choices_);
    if (choices_.get(kScales, site) == "token") return {by_token(layer, smoothing), smoothing};
    if (smoothing) return {by_channel(layer, statistics, *smoothing), smoothing};
  }
  const auto range = statistics.ranges.find(choices_.get(kClip, site));
  if (range == statistics.ranges.end())
    fail<InputError>("site {} has no calibrated range for that quant:clip", site);
  const auto [low, high] = range->second;
  // With a zero point other than 0, the padding would be a copy of the image.
  if (low < 0 && pads(layer)) return {on_grid(layer, {DType::i8, std::max(-low, high) / 127})};
  const double scale = std::max(high - low, kTiniest) / 255;
  return {on_grid(layer, {DType::u8, scale, std::round(-low / scale)})};
}

Decoding ActivationRounder::on_grid(const ir::Node& layer, const Grid& grid) {
  const Value activation = layer.inputs[0];
  const Value codes = codes_of(activation, grid);
  const auto is_sum = [&](Value reader) {
    const auto* map = reader == Readers::kOutput ? nullptr : graph_[reader].as<ir::Map>();
    return map != nullptr && map->body->op == Op::add;
  };
  if (layer.as<ir::Conv>() != nullptr && std::ranges::any_of(readers_.of(activation), is_sum) &&
      choices_.get(kResidualCodes, site_of(layer)) == "codes") {
    shared_.try_emplace(activation, codes, grid);
  }
  return grid.decoding(graph_.at(codes, ir::axis_variables(graph_.shape(codes))));
}

/// Rounding keeps the order of values, so it can come before views, joins and max pools, and there
/// join the kernel that makes the tensor.
Value ActivationRounder::codes_of(Value value, const Grid& grid) {
  const ir::Node node = graph_[value];
  std::optional<Expr> codes;
  if (node.as<ir::Map>() != nullptr && std::ranges::all_of(node.inputs, [&](Value input) {
        return is_float(graph_.type(input)) &&
               (is_view(graph_, value)
                    ? element_count(graph_.shape(input)) == element_count(node.shape)
                    : readers_.sole(input).has_value());
      })) {
    codes = selected_codes(body_at(graph_, value, {}), grid);
  }
  graph_.set_origins(node.origins);
  return graph_.map(
      grid.type, node.shape,
      [&](const Index& at) { return codes ? *codes : grid.encode(graph_.at(value, at)); },
      codes ? node.valid : ir::always());
}

std::optional<Expr> ActivationRounder::selected_codes(const Expr& selection, const Grid& grid) {
  if (selection->op == Op::constant) return cast(grid.encode(selection), grid.type);
  if (selection->op == Op::load)
    return graph_.at(codes_of(source_of(selection), grid), selection->operands);
  const bool is_pool = selection->op == Op::reduce && ir::combiner_of(selection) == Op::max;
  if (!is_pool && (selection->op != Op::select || selection.operand(0)->has_load)) return {};
  std::vector<Expr> operands = selection->operands;
  for (size_t k = 1; k < operands.size(); ++k) {
    const auto codes = selected_codes(operands[k], grid);
    if (!codes) return std::nullopt;
    operands[k] = *codes;
  }
  return ir::with_operands(selection, std::move(operands));
}

/// `body` gets an element and its place in the matrix `value`. The map has the shape of the tensor
/// that `value` reshapes or transposes, so that it can join the kernel that makes that.
Value ActivationRounder::map_before_view(
    Value value, DType type, const std::function<Expr(const Expr&, const Index&)>& body) {
  const Shape matrix = graph_.shape(value);
  Expr element = read_through(graph_, value, ir::axis_variables(matrix));
  auto order = element->op == Op::load
                   ? order_read(element, graph_.shape(source_of(element)), matrix)
                   : std::nullopt;
  if (!order) {
    element = graph_.at(value, ir::axis_variables(matrix));
    order = {0, 1};
  }
  const Value source = source_of(element);
  const Shape shape = graph_.shape(source);
  graph_.set_origins(graph_[source].origins);
  const Value result = graph_.map(type, shape, [&](const Index& at) {
    const Expr place = ir::dot(at, strides_in_order(shape, *order));
    return body(graph_.at(source, at), ir::unflatten(place, matrix));
  });
  return graph_.map(type, matrix,
                    [&](const Index&) { return graph_.at(result, element->operands); });
}

Decoding ActivationRounder::by_channel(const ir::Node& layer, const SiteStatistics& statistics,
                                       Value smoothing) {
  const Shape channels = graph_.shape(smoothing);
  const auto end_of_range = [&](Op op, const std::vector<double>& ends) {
    const Value own = channel_constant(graph_, layer, ends);
    const Value end = graph_.map(DType::f32, {}, [&](const Index&) {
      return ir::reduce(op, channels[0], [&](const Expr& k) {
        return graph_.at(own, {k}) / graph_.at(smoothing, {k});
      });
    });
    return ir::binary(op, graph_.at(end, {}), 0);
  };
  const Expr low = end_of_range(Op::min, statistics.lows);
  const Expr scale = max(end_of_range(Op::max, statistics.highs) - low, kTiniest) / 255;
  const Value zero = graph_.map(
      DType::u8, {}, [&](const Index&) { return ir::nearest_code(-low / scale, DType::u8); });
  const Expr offset = cast(graph_.at(zero, {}), DType::f32);
  const Value codes =
      map_before_view(layer.inputs[0], DType::u8, [&](const Expr& x, const Index& at) {
        return ir::nearest_code(x * (1 / (scale * graph_.at(smoothing, {at[1]}))) + offset,
                                DType::u8);
      });
  return {graph_.at(codes, ir::axis_variables(graph_.shape(codes))), DType::u8, offset, scale};
}

Decoding ActivationRounder::by_token(const ir::Node& layer, std::optional<Value> smoothing) {
  const Value matrix = layer.inputs[0];
  const Shape shape = graph_.shape(matrix);
  graph_.set_origins(layer.origins);
  const auto smoothed = [&](const Expr& row, const Expr& k) {
    const Expr element = graph_.at(matrix, {row, k});
    return smoothing ? element / graph_.at(*smoothing, {k}) : element;
  };
  const Value scales = graph_.map(DType::f32, {shape[0]}, [&](const Index& at) {
    const auto term = [&](const Expr& k) { return magnitude(smoothed(at[0], k)); };
    return max(ir::reduce(Op::max, shape[1], term), kTiniest) / 127;
  });
  const Index at = ir::axis_variables(shape);
  const Expr scale = graph_.at(scales, {at[0]});
  const Value codes = graph_.map(DType::i8, shape, [&](const Index&) {
    return ir::nearest_code(smoothed(at[0], at[1]) * (1 / scale), DType::i8);
  });
  return {.code = graph_.at(codes, at), .type = DType::i8, .scale = scale};
}

void ActivationRounder::share_with_residuals(Replacements& replacements) {
  for (const auto& [tensor, unused] : shared_) {
    for (const Value reader : readers_.of(tensor)) {
      if (reader == Readers::kOutput || graph_[reader].as<ir::Map>() == nullptr) continue;
      const ir::Node sum = graph_[reader];
      const Expr body = body_at(graph_, reader, {});
      if (body->op != Op::add) continue;
      const Expr decoded = ir::replace_loads(body, [&](const Expr& load) {
        const auto found = shared_.find(source_of(load));
        if (found == shared_.end()) return load;
        const auto& [codes, grid] = found->second;
        return (cast(graph_.at(codes, load->operands), DType::f32) - grid.zero) * grid.scale;
      });
      graph_.set_origins(sum.origins);
      replacements[reader] =
          graph_.map(sum.type, sum.shape, [&](const Index&) { return decoded; }, sum.valid);
    }
  }
}

}  // namespace dynotune::passes
