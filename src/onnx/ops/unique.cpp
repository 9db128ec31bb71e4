#include <algorithm>

#include "onnx/ops/elements.h"
#include "onnx/ops/sorting.h"

namespace dynotune::onnx {
namespace {

/// The equal elements of a list, with the groups numbered in the order of their keys.
class EqualGroups {
 public:
  EqualGroups(ir::Graph& graph, Value keys) : graph_(graph), size_(graph.shape(keys)[0]) {
    order_ = sorted_positions(graph, keys, 0, size_, false);
    const auto key = [&](const Expr& rank) { return graph.at(keys, {element_at(rank)}); };
    const Value opens = graph.map(DType::i64, {size_}, [&](const Index& at) {
      return at[0] < 1 || ir::precedes(key(max(at[0] - 1, 0)), key(at[0]));
    });
    const Value opened = running_total(graph, Op::add, opens, 0);
    const auto group = [&](const Index& at) {
      return to_index(graph.at(opened, at) - 1, {0, size_ - 1});
    };
    const auto mark_start = [&](const Index& at, const Expr&) {
      return ir::Write{{group(at)}, at[0], graph.at(opens, at) > 0};
    };
    const auto mark_member = [&](const Index& at, const Expr&) {
      return ir::Write{{element_at(at[0])}, group(at)};
    };
    starts_ = graph.update(filled(graph, DType::i64, {size_ + 2}, size_), {size_}, 1, mark_start);
    group_of = graph.update(filled(graph, DType::i64, {size_}, 0), {size_}, 1, mark_member);
    count = picked(graph, opened, 0, size_ - 1);
  }

  Expr first_member(const Expr& group) const {
    return element_at(to_index(graph_.at(starts_, {group}), {0, size_ - 1}));
  }

  Expr member_count(const Expr& group) const {
    return graph_.at(starts_, {group + 1}) - graph_.at(starts_, {group});
  }

  /// Keys that make the same groups, in the order in which they first occur.
  Value keys_by_occurrence() const {
    return graph_.map(DType::i64, {size_}, [&](const Index& at) {
      return first_member(to_index(graph_.at(group_of, at), {0, size_ - 1}));
    });
  }

  Value group_of;
  Value count;

 private:
  Expr element_at(const Expr& rank) const {
    return to_index(graph_.at(order_, {rank}), {0, size_ - 1});
  }

  ir::Graph& graph_;
  std::int64_t size_;
  Value order_;
  /// Where each group starts in `order_`; after the last one, `size_`.
  Value starts_;
};

/// For each slice along `axis`, how many others come before it in lexicographic order.
Value slice_ranks(ir::Graph& graph, Value data, int axis) {
  const Shape shape = graph.shape(data);
  const Shape slice = with(shape, axis, 1);
  const std::int64_t width = element_count(slice);
  if (width == 1) return graph.reshape(data, {shape[axis]});
  return graph.map(DType::i64, {shape[axis]}, [&](const Index& at) {
    return ir::reduce(Op::add, shape[axis], [&](const Expr& other) {
      // Twice the first place at which they differ, plus one if the other is the larger there.
      const Expr verdict = ir::reduce(Op::min, width, [&](const Expr& k) {
        const Expr own = graph.at(data, with(unflatten(k, slice), axis, at[0]));
        const Expr rival = graph.at(data, with(unflatten(k, slice), axis, other));
        const Expr place = cast(k * 2, DType::i64);
        return select(ir::precedes(rival, own), place,
                      select(ir::precedes(own, rival), place + 1, 2 * width + 1));
      });
      return 1 - ir::binary(Op::bit_and, verdict, 1);
    });
  });
}

Results lower_unique(Node& node) {
  ir::Graph& graph = node.graph;
  require(!node.ranges.is_ranged(node.input(0)), "its input's size must be fixed");
  const int axis = node.has("axis") ? node.axis() : 0;
  const Shape shape = node.has("axis") ? node.shape(0) : Shape{element_count(node.shape(0))};
  const Value data = graph.reshape(node.input(0), shape);
  if (shape[axis] == 0) {
    const Value none = filled(graph, DType::i64, {0}, 0);
    return {data, none, none, none};
  }
  const EqualGroups by_value(graph, slice_ranks(graph, data, axis));
  const EqualGroups groups =
      node.flag("sorted", true) ? by_value : EqualGroups(graph, by_value.keys_by_occurrence());

  const Expr count = counted(node, groups.count, shape[axis]);
  const auto per_group = [&](const Element& body) {
    return node.ranges.map(DType::i64, {count}, body);
  };
  const Value values = node.ranges.map(
      node.type(0), with(TrueShape(shape.begin(), shape.end()), axis, count), [&](const Index& at) {
        return graph.at(data, with(at, axis, groups.first_member(at[axis])));
      });
  return {values, per_group([&](const Index& at) { return groups.first_member(at[0]); }),
          groups.group_of, per_group([&](const Index& at) { return groups.member_count(at[0]); })};
}

}  // namespace

void add_unique(OperatorTable& table) {
  table["Unique"] = {lower_unique, {}, "Its outputs are bounded, but for the inverse indices."};
}

}  // namespace dynotune::onnx
