#include "onnx/ops/elements.h"

#include <algorithm>
#include <numeric>

namespace dynotune::onnx {

Expr magnitude_power(const Expr& x, std::int64_t p) {
  return p == 2 ? x * x : ir::binary(Op::pow, abs(x), p);
}

Expr root(const Expr& x, std::int64_t p) {
  return p == 2 ? sqrt(x) : ir::binary(Op::pow, x, 1.0 / static_cast<double>(p));
}

Expr saturated(const Expr& x, DType type, const Expr& offset) {
  // float32 rounds the ends of wider types outward.
  const DType real = size_of(type) < 4 ? x->type : DType::f64;
  const Expr whole = cast(ir::unary(Op::round, x), real) + cast(offset, real);
  return cast(
      clamp(whole, cast(identity_of(Op::max, type), real), cast(identity_of(Op::min, type), real)),
      type);
}

Expr dequantized(const Expr& code, const Expr& zero, const Expr& scale) {
  return (cast(code, DType::f32) - cast(zero, DType::f32)) * cast(scale, DType::f32);
}

Expr unpacked(const ir::Graph& graph, Value bytes, Index at, int bits) {
  require(graph.type(bytes) == DType::u8, "its packed codes must be uint8, but are {}",
          name_of(graph.type(bytes)));
  if (bits == 8) return graph.at(bytes, at);
  const Expr shift = floor_mod(at.back(), 8 / bits) * bits;
  at.back() = floor_div(at.back(), 8 / bits);
  return ir::binary(Op::bit_and, ir::binary(Op::shift_right, graph.at(bytes, at), shift),
                    (1 << bits) - 1);
}

Axes axis_range(int first, int last) {
  Axes axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value filled(ir::Graph& graph, DType type, const Shape& shape, const Expr& element) {
  return graph.map(type, shape, [&](const Index&) { return element; });
}

Expr stated_size(Node& node, const Expr& size) {
  if (!size->has_extent) return size;
  node.ranges.sizes.require(size >= 0, "a size that is not negative");
  return max(size, 0);
}

Expr counted(Node& node, Value count, std::int64_t room) {
  return node.ranges.sizes.computed(node.graph.at(count, {}),
                                    {0, std::max(room, kLeastComputedRoom)});
}

Value converted(ir::Graph& graph, Value value, DType type) {
  if (graph.type(value) == type) return value;
  return graph.pointwise(type, {value}, [&](const Elements& x) { return cast(x[0], type); });
}

Value scaled(ir::Graph& graph, Value value, double factor) {
  if (factor == 1) return value;
  return graph.pointwise(graph.type(value), {value},
                         [&](const Elements& x) { return x[0] * factor; });
}

Value picked(ir::Graph& graph, Value value, int axis, std::int64_t position) {
  Shape shape = graph.shape(value);
  shape.erase(shape.begin() + axis);
  return graph.map(graph.type(value), shape, [&](Index at) {
    at.insert(at.begin() + axis, position);
    return graph.at(value, at);
  });
}

Value stacked(ir::Graph& graph, std::vector<Value> parts, int axis) {
  for (Value& value : parts) {
    Shape shape = graph.shape(value);
    shape.insert(shape.begin() + checked_axis(axis, shape.size() + 1), 1);
    value = graph.reshape(value, shape);
  }
  return graph.concat(parts, axis);
}

Value channels_first(ir::Graph& graph, Value image) {
  const auto rank = static_cast<int>(graph.shape(image).size());
  require(rank >= 3, "a tensor of shape {} is no image", to_string(graph.shape(image)));
  return graph.transpose(image, joined({0, rank - 1}, axis_range(1, rank - 1)));
}

Value channels_last(ir::Graph& graph, Value image) {
  const auto rank = static_cast<int>(graph.shape(image).size());
  return graph.transpose(image, joined(joined({0}, axis_range(2, rank)), {1}));
}

Value with_column_bias(Node& node, Value value, size_t position) {
  if (!node.has_input(position)) return value;
  ir::Graph& graph = node.graph;
  const Value bias = node.input_shaped(position, part(graph.shape(value), -1));
  return graph.pointwise(graph.type(value), {value, bias},
                         [](const Elements& x) { return x[0] + cast(x[1], x[0]->type); });
}

void require_unrollable(std::int64_t steps) {
  constexpr std::int64_t kMostSteps = 20'000;
  require(steps > 0 && steps <= kMostSteps, "it has {} steps, and from 1 to {} can be unrolled",
          steps, kMostSteps);
}

void compact_inputs(Node& node) {
  for (size_t k = 0; k < node.input_count(); ++k) {
    if (node.has_input(k)) node.substitute(node.input(k), compacted(node, node.input(k)));
  }
}

DType common_type(const Node& node, std::initializer_list<size_t> positions) {
  const DType type = node.type(*positions.begin());
  for (const size_t position : positions) {
    if (!node.has_input(position)) continue;
    require(node.type(position) == type, "its inputs have types {} and {}", name_of(type),
            name_of(node.type(position)));
  }
  return type;
}

Position::Position(const Expr& value, const Expr& size) {
  require(is_integer(value->type), "its indices must be integers, but are {}",
          name_of(value->type));
  const Expr wide = cast(value, DType::i64);
  const Expr from_front = select(wide < 0, wide + size, wide);
  index = to_index(from_front, {0, std::max<std::int64_t>(size->range.high - 1, 0)});
  is_valid = from_front >= 0 && from_front < size;
  if (is_valid->op == Op::constant && wide->op == Op::constant) {
    require(is_valid->integer != 0, "index {} is outside an axis of size {}", wide->integer,
            size->range.high);
  }
}

Reduction::Reduction(TrueShape shape, Axes axes)
    : shape_(std::move(shape)), axes_(std::move(axes)) {
  std::ranges::sort(axes_);
  for (const int axis : axes_) extents_.push_back(shape_.at(axis).room());
}

Expr Reduction::count() const {
  Expr count = 1;
  for (const int axis : axes_) count = count * shape_[axis].size();
  return count;
}

Expr Reduction::over(Op op, const Index& at, const Element& term) const {
  return ir::reduce(op, extents_, [&](const Index& inner) {
    Index index = at;
    Expr counts = always();
    for (size_t k = 0; k < axes_.size(); ++k) {
      index[axes_[k]] = inner[k];
      counts = counts && shape_[axes_[k]].holds(inner[k]);
    }
    const Expr own = term(index);
    return ir::is_always(counts) ? own : select(counts, own, identity_of(op, own->type));
  });
}

Value Reduction::map(Ranges& ranges, DType type, const Element& body, bool keeps_axes) const {
  TrueShape result;
  for (int axis = 0; axis < std::ssize(shape_); ++axis) {
    const bool is_reduced = std::ranges::binary_search(axes_, axis);
    if (!is_reduced || keeps_axes) result.push_back(is_reduced ? AxisSize(1) : shape_[axis]);
  }
  return ranges.map(type, result, [&](Index at) {
    if (keeps_axes) return body(at);
    for (const int axis : axes_) at.insert(at.begin() + axis, 0);
    return body(at);
  });
}

namespace {

constexpr std::int64_t kScanBlock = 16;

/// An element's total is that of the blocks before its own, and of its own so far.
Value running_total_by_blocks(ir::Graph& graph, Op op, Value input, int axis) {
  const Shape shape = graph.shape(input);
  const DType type = ir::arithmetic_type(graph.type(input));
  const auto total_of = [&](const Index& at, const Expr& first, const Expr& last) {
    return ir::reduce(op, kScanBlock, [&](const Expr& k) {
      return select(first + k <= last, graph.at(input, with(at, axis, first + k)),
                    identity_of(op, type));
    });
  };
  const Shape by_block = with(shape, axis, ceil_div(shape[axis], kScanBlock));
  const Value previous = graph.map(type, by_block, [&](const Index& at) {
    const Expr first = ir::max(at[axis] - 1, 0) * kScanBlock;
    return total_of(at, first, at[axis] * kScanBlock - 1);
  });
  const Value before = running_total(graph, op, previous, axis);
  return graph.map(type, shape, [&](const Index& at) {
    const Expr block = floor_div(at[axis], kScanBlock);
    return ir::binary(op, graph.at(before, with(at, axis, block)),
                      total_of(at, block * kScanBlock, at[axis]));
  });
}

}  // namespace

Value running_total(ir::Graph& graph, Op op, Value input, int axis) {
  // Up to here, redoing the work for each element in parallel beats a chain of dependent steps.
  constexpr std::int64_t kMostRedundantWork = 1 << 20;
  const Shape shape = graph.shape(input);
  const DType type = ir::arithmetic_type(graph.type(input));
  const std::int64_t size = shape[axis];
  if (size <= 1 || element_count(shape) <= kMostRedundantWork / size) {
    return graph.map(type, shape, [&](const Index& at) {
      return ir::reduce(op, size, [&](const Expr& k) {
        return select(k <= at[axis], graph.at(input, with(at, axis, k)), identity_of(op, type));
      });
    });
  }
  // Only integers: in another order, a sum of floats would round differently.
  if (!is_float(type) && size > kScanBlock &&
      element_count(shape) <= kMostRedundantWork / kScanBlock)
    return running_total_by_blocks(graph, op, input, axis);
  const Value totals = converted(graph, input, type);
  return graph.update(totals, with(shape, axis, 1), size - 1, [&](const Index& at, const Expr& k) {
    const Index next = with(at, axis, k + 1);
    return ir::Write{next,
                     ir::binary(op, graph.at(totals, with(at, axis, k)), graph.at(totals, next))};
  });
}

}  // namespace dynotune::onnx
