#include "engine/range_ladders.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/shape_ranges.h"
#include "ir/transform.h"
#include "region/target.h"

namespace dynotune {
namespace {

std::int64_t rung_size(double octaves) {
  const auto size = std::llround(std::exp2(octaves));
  // Whole vectors, and even sizes after a few strided layers.
  return size < 64 ? size : (size + 8) / 16 * 16;
}

void add_slots(const ir::Expr& test, std::set<int>& slots) {
  ir::visit({test}, [&](const ir::Expr& part) {
    if (part->op == ir::Op::extent) slots.insert(ir::slot_of(part));
  });
}

/// A convolution skips the padding of its slowest axis alone, and computes that of the others.
std::set<int> slots_with_wasted_work(const ir::Graph& graph) {
  std::set<int> slots;
  for (int number = 0; number < graph.size(); ++number) {
    const ir::Node& node = graph[static_cast<ir::Value>(number)];
    if (node.as<ir::Conv>() == nullptr) continue;
    const ir::Node& image = graph[node.inputs[0]];
    int slowest = 0;
    while (slowest + 1 < std::ssize(image.shape) && (slowest == 1 || image.shape[slowest] == 1))
      ++slowest;
    for (const ir::Expr& test : ir::conjuncts_of(image.valid)) {
      if (test->free_variables >> (slowest + 1) != 0) add_slots(test, slots);
    }
  }
  return slots;
}

/// The slots that give a product of two activations both its rows and its columns.
std::set<int> slots_with_square_work(const ir::Graph& graph) {
  std::set<int> slots;
  for (int number = 0; number < graph.size(); ++number) {
    const ir::Node& node = graph[static_cast<ir::Value>(number)];
    if (node.as<ir::MatMul>() == nullptr) continue;
    std::set<int> of_rows;
    std::set<int> of_columns;
    add_slots(ir::conjuncts_over(node.valid, 1ULL << (node.shape.size() - 2)), of_rows);
    add_slots(ir::conjuncts_over(node.valid, 1ULL << (node.shape.size() - 1)), of_columns);
    std::ranges::set_intersection(of_rows, of_columns, std::inserter(slots, slots.end()));
  }
  return slots;
}

/// With state, only what gives the weights more rows is cut. The length of the past, and a mask
/// that is as long, are served by one plan, so that a token never changes plans.
std::vector<Ladder> ladders_with_state(const ir::Graph& graph) {
  std::set<int> of_rows;
  for (int number = 0; number < graph.size(); ++number) {
    const ir::Node& node = graph[static_cast<ir::Value>(number)];
    if (node.is_heavy() && graph[node.inputs[1]].is_constant) add_slots(node.valid, of_rows);
  }
  std::vector<Ladder> ladders;
  for (const ir::Extent& extent : graph.extents) {
    const bool cuts = of_rows.contains(static_cast<int>(ladders.size())) && !extent.is_of_state();
    ladders.push_back({cuts ? std::log2(kFewRows) : 0});
  }
  return ladders;
}

/// By slot: the size that a requirement gives it, as a mask's is that of the past and the step.
std::map<int, ir::Expr> following_sizes(const ir::Graph& graph) {
  std::map<int, ir::Expr> sizes;
  for (const auto& [holds, origin] : graph.requirements) {
    for (size_t side = 0; holds->op == ir::Op::equal && side < 2; ++side) {
      const ir::Expr& own = holds.operand(side);
      const ir::Expr& other = holds.operand(1 - side);
      std::set<int> slots;
      add_slots(other, slots);
      if (own->op == ir::Op::extent && other->op == ir::Op::affine &&
          !slots.contains(ir::slot_of(own)))
        sizes.emplace(ir::slot_of(own), other);
    }
  }
  return sizes;
}

/// Those sizes, and the lengths of the states after a run.
std::map<ir::ExprId, ir::Expr> lengths_to_follow(const ir::Graph& graph) {
  std::map<ir::ExprId, ir::Expr> lengths;
  for (const auto& [slot, size] : following_sizes(graph)) lengths.emplace(size->id, size);
  for (const ir::Output& output : graph.outputs()) {
    if (!output.next_of) continue;
    const ir::Index& before = graph[graph.inputs()[*output.next_of]].as<ir::Input>()->sizes;
    for (size_t axis = 0; axis < before.size(); ++axis) {
      if (before[axis]->range.low == 0) lengths.emplace(output.sizes[axis]->id, output.sizes[axis]);
    }
  }
  return lengths;
}

}  // namespace

ir::Range Ladder::around(std::int64_t size) const {
  ir::Range range{1, 0};
  for (int number = 0; range.high < size; ++number) {
    const std::int64_t rung = rung_size(number * octaves);
    if (rung >= lowest && rung > range.high) range = {range.high + 1, rung};
  }
  constexpr std::int64_t kShortestHalved = 256;
  if (!halves_long_pieces || range.high < kShortestHalved) return range;
  const std::int64_t middle = (range.low + range.high) / 2;
  return size <= middle ? ir::Range{range.low, middle} : ir::Range{middle + 1, range.high};
}

std::vector<ir::Range> Ladder::cut(ir::Range whole) const {
  if (!cuts()) return {whole};
  constexpr double kSliver = 1.1;
  std::vector<ir::Range> pieces;
  for (std::int64_t low = whole.low; low <= whole.high; low = pieces.back().high + 1) {
    std::int64_t high = around(low <= 4 ? low : std::llround(kSliver * low)).high;
    if (high > 4 && kSliver * high >= whole.high) high = whole.high;
    pieces.push_back({low, std::min(high, whole.high)});
  }
  return pieces;
}

std::optional<std::vector<std::int64_t>> typical_sizes(const ir::Graph& graph,
                                                       const std::vector<Ladder>& ladders,
                                                       const std::vector<ir::Range>& box) {
  const std::map<ir::ExprId, ir::Expr> lengths = lengths_to_follow(graph);
  std::vector<std::int64_t> sizes(box.size());
  for (const auto& [is_short, is_empty] : {std::pair(false, false), {false, true}, {true, true}}) {
    for (size_t k = 0; k < box.size(); ++k) {
      const bool is_least = graph.extents[k].is_of_state() ? is_empty : is_short;
      sizes[k] = is_least ? box[k].low : (box[k].low + box[k].high + 1) / 2;
    }
    for (const auto& [id, length] : lengths) {
      std::vector<std::int64_t> tried = sizes;
      for (size_t k = 0; k < box.size(); ++k) {
        if (!ladders[k].cuts() && !graph.extents[k].is_of_state())
          tried[k] = std::clamp(ir::value_at(length, sizes), box[k].low, box[k].high);
      }
      if (unmet(graph.requirements, tried) == nullptr) return tried;
    }
    if (unmet(graph.requirements, sizes) == nullptr) return sizes;
  }
  return {};
}

std::vector<Ladder> ladders_for(const onnx::Binding& binding, const ir::Graph& graph,
                                double batch_octaves) {
  if (graph.carries_state()) return ladders_with_state(graph);
  const std::set<int> wasteful = slots_with_wasted_work(graph);
  const std::set<int> squared = slots_with_square_work(graph);
  std::vector<Ladder> ladders;
  for (const onnx::RangedDimension& each : binding.ranges) {
    const auto slot = static_cast<int>(ladders.size());
    const bool wastes = wasteful.contains(slot);
    const bool is_batch = each.axes[0].second == 0;
    ladders.push_back(
        is_batch ? Ladder{batch_octaves, 1}
                 : Ladder{wastes ? 1.0 / 3 : 1, kShortLength, !wastes && squared.contains(slot)});
  }
  for (const auto& [slot, size] : following_sizes(graph)) ladders[slot] = {0};
  return ladders;
}

}  // namespace dynotune
