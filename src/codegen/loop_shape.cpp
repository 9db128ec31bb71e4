#include "codegen/loop_shape.h"

#include <algorithm>

#include "ir/extents.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

std::vector<int> axes_in_store_order(const ir::Kernel& kernel) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(kernel.domain); ++axis) {
    if (kernel.domain[axis] > 1) axes.push_back(axis);
  }
  if (const auto strided = ir::as_strided(kernel.address, kernel.domain)) {
    std::ranges::stable_sort(axes, std::greater(),
                             [&](int axis) { return strided->strides[axis]; });
  }
  return axes;
}

bool reads_consecutively(const ir::Expr& reduction, const std::vector<ir::Buffer>& buffers) {
  const ir::Expr& position = reduction.operand(0);
  std::int64_t largest = 0;
  bool consecutive = false;
  for (const ir::Expr& load : ir::loads_in({reduction})) {
    if (!load.depends_on(position) || buffers[load->integer].count <= largest) continue;
    largest = buffers[load->integer].count;
    const ir::Expr& address = load.operand(0);
    consecutive = ir::constant_value(ir::substitute(address, position, 1) -
                                     ir::substitute(address, position, 0)) == 1.0;
  }
  return consecutive;
}

/// Only where the axes on both sides are long enough to fill memory transactions.
std::optional<int> transposed_axis(const ir::Kernel& kernel, const std::vector<int>& axes) {
  constexpr std::int64_t kShortestSide = 16;
  if (axes.empty() || kernel.domain[axes.back()] < kShortestSide) return {};
  for (const ir::Expr& load : ir::loads_in({kernel.value})) {
    const auto read = ir::as_strided(load.operand(0), kernel.domain);
    if (!read || std::ranges::any_of(axes, [&](int axis) { return read->strides[axis] == 0; }))
      continue;
    const auto axis = std::ranges::find(axes, 1, [&](int each) { return read->strides[each]; });
    if (axis < axes.end() - 1 && kernel.domain[*axis] >= kShortestSide) return *axis;
  }
  return {};
}

}  // namespace

Shape sizes_of(const std::vector<int>& axes, const Shape& domain) {
  Shape sizes;
  for (const int axis : axes) sizes.push_back(domain[axis]);
  return sizes;
}

bool is_outermost_reduction(const ir::Expr& expr) {
  return expr->op == ir::Op::reduce && expr->free_variables >> ir::kMaxRank == 0;
}

LoopShape::LoopShape(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers)
    : outer_axes(axes_in_store_order(kernel)),
      narrowest_bytes(static_cast<int>(size_of(buffers[kernel.buffer].type))) {
  bool sequential = kernel.steps > 1 || (kernel.condition->op != ir::Op::constant &&
                                         !ir::is_size_test(kernel.condition));
  std::vector<ir::Expr> reductions;
  ir::visit({kernel.value, kernel.address}, [&](const ir::Expr& part) {
    if (is_outermost_reduction(part)) reductions.push_back(part);
    if (part->op != ir::Op::load) return;
    sequential |= part->integer == kernel.buffer;
    narrowest_bytes = std::min<int>(narrowest_bytes, size_of(buffers[part->integer].type));
  });
  if (sequential || kernel.address->has_load) {
    kind = Kind::sequential;
    return;
  }
  std::ranges::stable_sort(reductions, std::greater(), ir::extent_of);
  for (const ir::Expr& reduction : reductions) {
    const auto is_shared = [&](int axis) { return (reduction->free_variables >> axis & 1) == 0; };
    std::vector<int> shared;
    std::ranges::copy_if(outer_axes, std::back_inserter(shared), is_shared);
    if (element_count(sizes_of(shared, kernel.domain)) != ir::extent_of(reduction)) continue;
    kind = Kind::row;
    row_axes = shared;
    const bool is_fastest = shared.empty() || is_shared(outer_axes.back());
    std::erase_if(outer_axes, is_shared);
    reduction_length = ir::extent_of(reduction);
    reduces_along_memory = reads_consecutively(reduction, buffers);
    rows_lie_side_by_side = !reduces_along_memory && !is_fastest;
    return;
  }
  if (reductions.empty()) {
    read_axis = transposed_axis(kernel, outer_axes);
    return;
  }
  kind = Kind::reduction;
  reduction_length = ir::extent_of(reductions[0]);
  reduces_along_memory = reads_consecutively(reductions[0], buffers);
}

}  // namespace dynotune::codegen
