#include <algorithm>
#include <cmath>

#include "ir/transform.h"
#include "onnx/lowering.h"
#include "onnx/ops/boxes.h"
#include "onnx/ops/elements.h"
#include "onnx/ops/sorting.h"

namespace dynotune::onnx {
namespace {

Results lower_top_k(Node& node) {
  ir::Graph& graph = node.graph;
  const int axis = node.axis(-1);
  compact_inputs(node);
  TrueShape shape = node.true_shape(0);
  const std::int64_t room = shape[axis].room();
  if (!node.has("k")) node.scalar(1);
  const Expr count =
      node.has("k") ? node.ranges.sizes.as_index(node.integer("k")) : node.known_sizes(1)[0];
  const Expr fits = count >= 0 && count <= shape[axis].size();
  require(fits->has_extent || ir::is_always(fits), "its k is {}, but the axis has {} elements",
          count->range.low, room);
  node.ranges.sizes.require(fits, "a k from 0 to the size of its axis");
  shape[axis] = node.ranges.sizes.as_index(clamp(count, 0, room));
  const bool is_descending = node.flag("largest", true);
  const Value keys =
      at_capacity(node, node.input(0), ir::last_in_order(node.type(0), is_descending));
  const Value order =
      sorted_positions(graph, keys, axis, std::min(shape[axis].room(), room), is_descending);
  const Value values = node.ranges.map(node.type(0), shape, [&](const Index& at) {
    return node.at(0, with(at, axis, to_index(graph.at(order, at), {0, room - 1})));
  });
  return {values, is_ranged(shape)
                      ? node.ranges.map(DType::i64, shape,
                                        [&](const Index& at) { return graph.at(order, at); })
                      : order};
}

/// The positions of the true elements of the list `flags`, in order.
Value true_positions(Node& node, Value flags) {
  ir::Graph& graph = node.graph;
  const std::int64_t size = graph.shape(flags)[0];
  if (graph[flags].is_constant) {
    const Tensor known = node.lowering.planning.known(flags);
    Integers positions;
    for (std::int64_t k = 0; k < size; ++k) {
      if (known.integer(k) != 0) positions.push_back(k);
    }
    return graph.constant(Tensor::of_integers(DType::i64, {std::ssize(positions)}, positions));
  }
  // Counting by rows of a square keeps each chain of dependent steps short.
  const auto width = static_cast<std::int64_t>(std::ceil(std::sqrt(static_cast<double>(size))));
  const Value square = graph.map(DType::i64, {width, width}, [&](const Index& at) {
    const Expr k = at[0] * width + at[1];
    return k < size && graph.at(flags, {k});
  });
  const Value in_row = running_total(graph, Op::add, square, 1);
  const Value by_row = running_total(graph, Op::add, picked(graph, in_row, 1, width - 1), 0);
  const auto place = [&](const Index& at, const Expr&) {
    const Expr row = floor_div(at[0], width);
    const Expr count = select(row > 0, graph.at(by_row, {row - 1}), 0) +
                       graph.at(in_row, {row, floor_mod(at[0], width)});
    return ir::Write{{to_index(count - 1, {0, size - 1})}, at[0], graph.at(flags, at)};
  };
  const Expr count = counted(node, picked(graph, by_row, 0, width - 1), size);
  const Value room = filled(graph, DType::i64, {count->range.high}, 0);
  const Value positions = graph.update(room, {size}, 1, place);
  return node.ranges.map(DType::i64, {count},
                         [&](const Index& at) { return graph.at(positions, at); });
}

/// A map whose `axis` has an entry for each of `positions`, which `body` gets as an index.
Value map_over(Node& node, Value positions, std::int64_t range, DType type, const TrueShape& shape,
               int axis, const Element& body) {
  const AxisSize size = node.ranges.shape_of(positions)[0];
  return node.ranges.map(type, with(shape, axis, size), [&](const Index& at) {
    return body(with(at, axis, to_index(node.graph.at(positions, {at[axis]}), {0, range - 1})));
  });
}

Value as_flags(Node& node, Value value) {
  const Value whole = at_capacity(node, value, 0);
  return node.graph.reshape(converted(node.graph, whole, DType::boolean),
                            {element_count(node.graph.shape(whole))});
}

Results lower_non_zero(Node& node) {
  compact_inputs(node);
  const Shape shape = node.shape_of_least_rank(0, 1);
  const Value positions = true_positions(node, as_flags(node, node.input(0)));
  return map_over(node, positions, element_count(shape), DType::i64, {node.rank(0), 0}, 1,
                  [&](const Index& at) {
                    const Index place = unflatten(at[1], shape);
                    Expr coordinate = place[0];
                    for (size_t axis = 1; axis < shape.size(); ++axis) {
                      coordinate = select(at[0] < axis, coordinate, place[axis]);
                    }
                    return coordinate;
                  });
}

Results lower_compress(Node& node) {
  ir::Graph& graph = node.graph;
  const int axis = node.has("axis") ? node.axis() : 0;
  compact_inputs(node);
  const Value data =
      node.has("axis") ? node.input(0) : compacted(node, reshaped(node, node.input(0), {Expr()}));
  const TrueShape shape = node.ranges.shape_of(data);
  const std::int64_t size = std::min(node.shape_of_rank(1, 1)[0], shape[axis].room());
  const Value given = as_flags(node, node.input(1));
  const Value flags = graph.map(DType::boolean, {size}, [&](const Index& at) {
    return graph.at(given, at) && shape[axis].holds(at[0]);
  });
  return map_over(node, true_positions(node, flags), size, node.type(0), shape, axis,
                  [&](const Index& at) { return graph.at(data, at); });
}

/// Intersection over union of boxes `a` and `b` of an image.
Expr overlap(const Node& node, const Expr& image, const Expr& a, const Expr& b) {
  const auto ends = [&](const Expr& box, int axis) {
    const Expr first = node.at(0, {image, box, axis});
    const Expr second = node.at(0, {image, box, axis + 2});
    return node.flag("center_point_box") ? std::pair(first - second / 2, first + second / 2)
                                         : std::pair(min(first, second), max(first, second));
  };
  return overlap_ratio(ends, a, b);
}

/// As unsuppressed_boxes() gives them, with a row for each image and class.
Value chosen_boxes(Node& node, std::int64_t most) {
  ir::Graph& graph = node.graph;
  const Shape scores = node.shape(1);
  const Shape rows = part(scores, 0, 2);
  const Expr last = ir::last_in_order(node.type(1), true);
  const bool has_threshold = node.has_input(4);
  Value keys = at_capacity(node, node.input(1), last);
  if (has_threshold) {
    keys = graph.pointwise(node.type(1), {keys}, [&](const Elements& x) {
      return select(x[0] > node.scalar(4), x[0], last);
    });
  }
  const Expr exists = holds_element(node.true_shape(1));
  const Value counts = graph.map(DType::i64, {element_count(rows)}, [&](const Index& at) {
    return ir::reduce(Op::add, scores[2], [&](const Expr& k) {
      const Index place = joined(unflatten(at[0], rows), {k});
      return cast(has_threshold ? graph.at(keys, place) > last : ir::substitute(exists, place),
                  DType::i32);
    });
  });
  const Expr limit = node.has_input(3) ? node.scalar(3) : Expr(0);
  return unsuppressed_boxes(graph, sorted_rows(graph, keys, 2, scores[2], true), counts, most,
                            {0, scores[2] - 1},
                            [&](const Expr& row, const Expr& chosen, const Expr& box) {
                              return overlap(node, unflatten(row, rows)[0], box, chosen) > limit;
                            });
}

Results lower_non_max_suppression(Node& node) {
  ir::Graph& graph = node.graph;
  compact_inputs(node);
  const Shape scores = node.shape_of_rank(1, 3);
  const Shape boxes = node.shape_of_rank(0, 3);
  require((node.meets_ranges() || boxes == Shape{scores[0], scores[2], 4}) && boxes[2] == 4 &&
              is_float(common_type(node, {0, 1})),
          "boxes of shape {} do not fit scores of shape {}", to_string(boxes), to_string(scores));
  node.ranges.sizes.require_equal(node.true_shape(0)[0].size(), node.true_shape(1)[0].size());
  node.ranges.sizes.require_equal(node.true_shape(0)[1].size(), node.true_shape(1)[2].size());
  const std::int64_t most =
      std::clamp<std::int64_t>(node.has_input(2) ? node.known_integer(2) : 0, 0, scores[2]);
  const Shape slots = with(scores, 2, most);
  const Value chosen = graph.reshape(chosen_boxes(node, most), {element_count(slots)});
  const Value used = true_positions(
      node, graph.pointwise(DType::boolean, {chosen}, [](const Elements& x) { return x[0] > 0; }));
  return map_over(node, used, element_count(slots), DType::i64, {0, 3}, 0, [&](const Index& at) {
    const Index place = unflatten(at[0], slots);
    return select(at[1] < 2, select(at[1] < 1, place[0], place[1]),
                  cast(max(graph.at(chosen, {at[0]}) - 1, 0), DType::i64));
  });
}

}  // namespace

void add_selection(OperatorTable& table) {
  constexpr std::string_view kBounded = "Its output is bounded.";
  table["TopK"] = {lower_top_k, {1}};
  table["NonZero"] = {lower_non_zero, {}, kBounded};
  table["Compress"] = {lower_compress, {}, kBounded};
  table["NonMaxSuppression"] = {lower_non_max_suppression, {2}, kBounded};
  set_range_use(table, RangeUse::minds_padding,
                {"TopK", "NonZero", "Compress", "NonMaxSuppression"});
}

}  // namespace dynotune::onnx
