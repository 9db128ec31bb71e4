#include <algorithm>

#include "onnx/ops/elements.h"
#include "onnx/ops/taps.h"
#include "onnx/ops/window.h"

namespace dynotune::onnx {
namespace {

Value with_bias(Node& node, Value sums, size_t position) {
  if (!node.has_input(position)) return sums;
  ir::Graph& graph = node.graph;
  const Value bias = node.input_shaped(position, {graph.shape(sums)[1]});
  return graph.map(common_type(node, {0, position}), graph.shape(sums),
                   [&](const Index& at) { return graph.at(sums, at) + graph.at(bias, {at[1]}); });
}

Results lower_conv(Node& node) {
  node.float_type(0);
  return with_bias(node, convolved(node, node.input(0), node.input(1)), 2);
}

Window transposed_window(const Node& node) {
  Window window(node, part(node.shape(0), 2), part(node.shape(1), 2));
  const size_t axes = window.input.size();
  const Shape extra = node.integers("output_padding", Shape(axes));
  Shape asked = node.integers("output_shape");
  if (asked.size() == axes + 2) asked = part(asked, 2);
  require(extra.size() == axes && (asked.empty() || asked.size() == axes),
          "its output_padding and output_shape need {} axes", axes);
  element_count(extra);
  element_count(asked);
  for (size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t stretched = window.input[axis] * window.strides[axis];
    const std::int64_t full = stretched - window.strides[axis] + window.span(axis) + extra[axis];
    if (!asked.empty() || window.padding.starts_with("SAME")) {
      const std::int64_t surplus = full - (asked.empty() ? stretched : asked[axis]);
      window.split_padding(axis, surplus, window.padding == "SAME_UPPER");
      // An output larger than the full result grows at its end.
      if (surplus < 0) std::tie(window.before[axis], window.after[axis]) = std::pair(0, surplus);
    }
    window.output.push_back(full - window.before[axis] - window.after[axis]);
  }
  return window;
}

/// Each phase of the stride is an ordinary convolution with every stride-th tap. One convolution
/// computes all the phases as channels, and a view interleaves them. A phase's channels stay side
/// by side, so that whatever reads the view loads vectors.
Results lower_conv_transpose(Node& node) {
  ir::Graph& graph = node.graph;
  const Shape x = node.shape_of_least_rank(0, 3);
  const Shape w = node.shape_of_rank(1, node.rank(0));
  const std::int64_t groups = node.integer("group", 1);
  require(groups > 0 && x[1] == w[0] && w[0] % groups == 0 && element_count(w) > 0,
          "an input of shape {} does not fit weights of shape {} in {} group(s)", to_string(x),
          to_string(w), groups);
  const Window window = transposed_window(node);
  const size_t axes = window.input.size();
  const std::int64_t phases = element_count(window.strides);

  ir::Conv plain{.strides = Shape(axes, 1), .groups = groups};
  Shape filter{element_count({groups, w[1], phases}), w[0] / groups};
  Shape skipped;
  for (size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = window.strides[axis];
    plain.dilations.push_back(stride == 1 ? window.dilations[axis] : 1);
    filter.push_back(ceil_div(window.span(axis), stride * plain.dilations[axis]));
    const std::int64_t reach = (filter.back() - 1) * plain.dilations[axis];
    const std::int64_t first = window.before[axis] / stride;
    const std::int64_t last = (window.before[axis] + window.output[axis] - 1) / stride;
    plain.pads_before.push_back(std::max<std::int64_t>(reach - first, 0));
    plain.pads_after.push_back(std::max<std::int64_t>(last + 1 - window.input[axis], 0));
    skipped.push_back(reach - plain.pads_before.back());
  }
  const Value weights = graph.map(common_type(node, {0, 1}), filter, [&](const Index& at) {
    const Index channel = unflatten(at[0], joined(joined({groups}, window.strides), {w[1]}));
    Index source{channel[0] * filter[1] + at[1], channel.back()};
    Expr exists = always();
    for (size_t axis = 0; axis < axes; ++axis) {
      const std::int64_t gap = window.dilations[axis] / plain.dilations[axis];
      const Expr offset =
          (filter[axis + 2] - 1 - at[axis + 2]) * window.strides[axis] + channel[axis + 1];
      source.push_back(floor_div(offset, gap));
      exists = exists && equal(floor_mod(offset, gap), 0) && source.back() < window.size[axis];
    }
    return select(exists, node.at(1, source), 0);
  });
  const Value input = compacted(node, node.input(0));
  TrueShape shape = with(node.ranges.shape_of(input), 1, groups * w[1]);
  for (size_t axis = 0; axis < axes; ++axis) {
    const Expr missing = x[axis + 2] - shape[axis + 2].size();
    require(!missing->has_extent || !node.has("output_shape"), "its output_shape is fixed");
    shape[axis + 2] = stated_size(node, window.output[axis] - missing * window.strides[axis]);
  }
  const Value by_phase =
      graph.conv(zero_padded(node, input, joined({0, 0}, plain.pads_after)), weights, plain);
  const Value image = node.ranges.map(node.float_type(0), shape, [&](Index at) {
    Expr phase = floor_div(at[1], w[1]);
    for (size_t axis = 0; axis < axes; ++axis) {
      const Expr position = at[axis + 2] + window.before[axis];
      phase = phase * window.strides[axis] + floor_mod(position, window.strides[axis]);
      at[axis + 2] = floor_div(position, window.strides[axis]) - skipped[axis];
    }
    return graph.at(by_phase, with(at, 1, phase * w[1] + floor_mod(at[1], w[1])));
  });
  return with_bias(node, image, 2);
}

Results lower_causal_conv(Node& node) {
  ir::Graph& graph = node.graph;
  const Shape x = node.shape_of_rank(0, 3);
  const Shape history = with(x, 2, node.shape_of_rank(1, 3)[2] - 1);
  const Value past = node.has_input(3) ? node.input_shaped(3, history)
                                       : filled(graph, node.float_type(0), history, 0);
  const Value whole = graph.concat({past, node.input(0)}, 2);
  Value y = with_bias(node, graph.conv(whole, node.input(1), {{1}, {1}, {0}, {0}, x[1]}), 2);
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") {
    y = graph.pointwise(node.type(0), {y}, [](const Elements& e) { return e[0] * sigmoid(e[0]); });
  }
  return {y, graph.slice(whole, 2, x[2], history[2])};
}

/// Samples the image into columns, which a matmul then weighs.
Results lower_deform_conv(Node& node) {
  ir::Graph& graph = node.graph;
  const Shape x = node.shape_of_rank(0, 4);
  const Shape w = node.shape_of_rank(1, 4);
  const Window window = Window::sliding(node, part(x, 2), part(w, 2));
  const std::int64_t groups = node.integer("group", 1);
  const std::int64_t offset_groups = node.integer("offset_group", 1);
  const Shape result = window.geometry(groups).result_shape({x, w});
  require(offset_groups > 0 && x[1] % offset_groups == 0,
          "{} channels do not divide into {} offset groups", x[1], offset_groups);
  const std::int64_t taps = element_count(window.size);
  const Shape masks = with(result, 1, element_count({offset_groups, taps}));
  const Value offsets = node.input_shaped(2, with(masks, 1, 2 * masks[1]));
  const Value mask =
      node.has_input(4) ? node.input_shaped(4, masks) : filled(graph, node.type(0), masks, 1);
  const auto sample = [&](const Index& at) {
    const Index pixel{at[0], floor_div(at[1], x[1] / offset_groups) * taps + at[2], at[3], at[4]};
    const Index centre = window.position(pixel, unflatten(at[2], window.size));
    std::vector<Taps> axes;
    for (int axis = 0; axis < 2; ++axis) {
      const Expr shift = graph.at(offsets, with(pixel, 1, pixel[1] * 2 + axis));
      axes.push_back(linear_taps(shift + centre[axis + 2], x[axis + 2], Border::zeros));
    }
    const auto read = [&](const Index& k) { return node.at(0, {at[0], at[1], k[0], k[1]}); };
    return interpolated(axes, read) * graph.at(mask, pixel);
  };
  const Value columns =
      graph.map(node.float_type(0), {x[0], x[1], taps, result[2], result[3]}, sample);
  const Value filters = graph.reshape(node.input(1), {groups, w[0] / groups, w[1] * taps});
  const Value sums = graph.matmul(
      filters, graph.reshape(columns, {x[0], groups, w[1] * taps, result[2] * result[3]}));
  return with_bias(node, graph.reshape(sums, result), 3);
}

}  // namespace

void add_convolutions(OperatorTable& table) {
  table["Conv"] = {lower_conv};
  table["CausalConvWithState"] = {lower_causal_conv};
  table["DeformConv"] = {lower_deform_conv, {}, "Two spatial axes."};
  table["ConvTranspose"] = {lower_conv_transpose};
  set_range_use(table, RangeUse::minds_padding, {"Conv", "ConvTranspose"});
}

}  // namespace dynotune::onnx
