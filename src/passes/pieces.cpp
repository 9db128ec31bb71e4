#include "passes/pieces.h"

#include <algorithm>

#include "ir/transform.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

constexpr size_t kMostBoxes = 256;

struct Cut {
  size_t axis = 0;
  std::int64_t position = 0;
};

/// That of the outermost select which has one.
std::optional<Cut> cut_of(const Box& box) {
  std::optional<Cut> cut;
  ir::visit({box.value}, [&](const Expr& part) {
    if (part->op != ir::Op::select || part.operand(0)->op != ir::Op::less) return;
    const Expr& position = part.operand(0).operand(0);
    const Expr& bound = part.operand(0).operand(1);
    if (!position->is_index || bound->op != ir::Op::constant) return;
    const ir::Index axes = ir::axis_variables(box.shape);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const std::int64_t at = position.same_as(axes[axis])       ? bound->integer
                              : position.same_as(0 - axes[axis]) ? 1 - bound->integer
                                                                 : 0;
      if (at > 0 && at < box.shape[axis]) cut = {axis, at};
    }
  });
  return cut;
}

/// `box`'s expressions over another stretch of an axis, which counts from the box's own start.
Box stretch_of(Box box, size_t axis, std::int64_t first, std::int64_t length) {
  box.start[axis] += first;
  box.shape[axis] = length;
  ir::Index at = ir::axis_variables(box.shape);
  at[axis] = at[axis] + first;
  box.value = ir::substitute(box.value, at);
  box.valid = ir::substitute(box.valid, at);
  return box;
}

/// The halves of a split that are joined again are one box.
bool extend(Box& box, const Box& next) {
  const size_t axis = std::ranges::mismatch(box.start, next.start).in1 - box.start.begin();
  const std::int64_t length = box.shape[axis];
  const Box both = stretch_of(box, axis, 0, length + next.shape[axis]);
  const auto has = [&](const Box& own, std::int64_t first) {
    const Box part = stretch_of(both, axis, first, own.shape[axis]);
    return part.start == own.start && part.shape == own.shape && part.value.same_as(own.value) &&
           part.valid.same_as(own.valid);
  };
  if (!has(next, length) || !has(box, 0)) return false;
  box = both;
  return true;
}

void cut_into(std::vector<Box>& boxes, const Box& box) {
  const std::optional<Cut> cut = boxes.size() < kMostBoxes ? cut_of(box) : std::nullopt;
  if (cut) {
    const auto [axis, position] = *cut;
    cut_into(boxes, stretch_of(box, axis, 0, position));
    cut_into(boxes, stretch_of(box, axis, position, box.shape[axis] - position));
  } else if (boxes.empty() || !extend(boxes.back(), box)) {
    boxes.push_back(box);
  }
}

std::vector<Box> inner_boxes(const Stages& stages, const Stage& outer, const Box& box) {
  const std::optional<int> number = read_as_it_is(stages, box.value, box.shape);
  if (!number) return {};
  const Stage& inner = stages[*number];
  if (inner.type != outer.type || inner.order != outer.order || inner.place ||
      inner.value->op != ir::Op::select || reads_state(stages, inner))
    return {};
  return boxes_of(stages, inner);
}

}  // namespace

std::vector<Box> boxes_of(const Stages& stages, const Stage& stage) {
  if (stage.kind != Stage::Kind::computed || !stage.is_map() || stage.is_constant || stage.home ||
      stage.next_of || stage.value->reduce_depth > 0 || element_count(stage.shape) == 0)
    return {};
  std::vector<Box> own;
  cut_into(own, {Shape(stage.shape.size(), 0), stage.shape, stage.value, stage.valid});
  if (own.size() < 2) return {};
  std::vector<Box> boxes;
  for (const Box& box : own) {
    std::vector<Box> inner = inner_boxes(stages, stage, box);
    if (inner.empty() || boxes.size() + inner.size() > kMostBoxes) {
      boxes.push_back(box);
      continue;
    }
    for (Box& each : inner) {
      std::ranges::transform(each.start, box.start, each.start.begin(), std::plus());
      boxes.push_back(std::move(each));
    }
  }
  return boxes;
}

std::optional<int> read_as_it_is(const Stages& stages, const Expr& load, const Shape& shape) {
  if (load->op != ir::Op::load || !stages[load->integer].is_computed() ||
      stages[load->integer].shape != shape ||
      !std::ranges::equal(load->operands, ir::axis_variables(shape), &Expr::same_as))
    return std::nullopt;
  return static_cast<int>(load->integer);
}

bool reads_state(const Stages& stages, const Stage& stage) {
  return std::ranges::any_of(stage.sources(), [&](int source) {
    return stages[source].home || stages[source].is_state || stages[source].is_carried;
  });
}

}  // namespace dynotune::passes
