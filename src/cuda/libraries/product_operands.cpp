#include "cuda/libraries/product_operands.h"

#include <algorithm>
#include <numeric>

#include "cuda/libraries/library_step.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Index;

constexpr std::int64_t kVectorBytes = 16;

/// A [batches, outer, depth] operand; `source` gives the index into `from` for each element.
Operand as_matrices(const Operand& from, const Shape& shape,
                    const std::function<Index(const Expr&, const Expr&, const Expr&)>& source) {
  const Index at = ir::axis_variables(shape);
  return {shape, from.type, ir::substitute(from.element, source(at[0], at[1], at[2]))};
}

ProductOperands matmul_operands(const Operand& left, const Operand& right) {
  const Shape batch(left.shape.begin(), left.shape.end() - 2);
  const Shape all_rows(left.shape.begin(), left.shape.end() - 1);
  const std::int64_t depth = left.shape.back();
  // With one right operand for the whole batch, the batch is just more rows.
  const bool batched = std::ranges::any_of(
      ir::axis_variables(batch), [&](const Expr& axis) { return right.element.depends_on(axis); });
  const std::int64_t batches = batched ? element_count(batch) : 1;
  const std::int64_t rows = element_count(all_rows) / batches;
  return {.left = as_matrices(left, {batches, rows, depth},
                              [&](const Expr& b, const Expr& row, const Expr& k) {
                                Index index = ir::unflatten(b * rows + row, all_rows);
                                index.push_back(k);
                                return index;
                              }),
          .right = as_matrices(right, {batches, right.shape.back(), depth},
                               [&](const Expr& b, const Expr& column, const Expr& k) {
                                 Index index = ir::unflatten(b, batch);
                                 index.insert(index.end(), {k, column});
                                 return index;
                               })};
}

/// A row for each result pixel, holding its window.
ProductOperands window_operands(const Region& region, const ir::Conv& conv) {
  const Operand& weights = region.operands[1];
  Operand input = region.operands[0];
  Shape padded = input.shape;
  Shape before{0, 0};
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    padded[axis + 2] += conv.pads_before[axis] + conv.pads_after[axis];
    before.push_back(conv.pads_before[axis]);
  }
  input.element = zero_padded(input.element, input.shape, padded, before);

  Shape pixels = region.kernel.domain;
  pixels.erase(pixels.begin() + 1);
  // An image's few channels are stored as planes; an inner tensor's many are stored last.
  const bool planes = input.shape[1] < 8;
  Shape window(weights.shape.begin() + 1, weights.shape.end());
  if (!planes) std::ranges::rotate(window, window.begin() + 1);
  const auto channel_and_tap = [&](const Expr& k) {
    Index index = ir::unflatten(k, window);
    if (!planes) std::ranges::rotate(index, index.end() - 1);
    return index;
  };
  const std::int64_t depth = element_count(window);
  return {.left = as_matrices(input, {1, element_count(pixels), depth},
                              [&](const Expr&, const Expr& row, const Expr& k) {
                                const Index pixel = ir::unflatten(row, pixels);
                                const Index tap = channel_and_tap(k);
                                Index index{pixel[0], tap[0]};
                                for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
                                  index.push_back(pixel[axis + 1] * conv.strides[axis] +
                                                  tap[axis + 1] * conv.dilations[axis]);
                                }
                                return index;
                              }),
          .right = as_matrices(weights, {1, weights.shape[0], depth},
                               [&](const Expr&, const Expr& column, const Expr& k) {
                                 Index index = channel_and_tap(k);
                                 index.insert(index.begin(), column);
                                 return index;
                               }),
          .result_order = channels_last(input.shape.size())};
}

std::optional<MatrixLayout> layout_of(const View& view, const Operand& operand) {
  const std::int64_t outer = operand.shape[1];
  const std::int64_t depth = operand.shape[2];
  const auto offset_bytes = static_cast<std::int64_t>(view.offset * size_of(operand.type));
  MatrixLayout layout{.batch_stride = view.strides[0],
                      .alignment = static_cast<int>(std::gcd(offset_bytes, 256))};
  if ((depth == 1 || view.strides[2] == 1) && (outer == 1 || view.strides[1] >= depth)) {
    layout.leading = outer == 1 ? depth : view.strides[1];
  } else if ((outer == 1 || view.strides[1] == 1) && view.strides[2] >= outer) {
    layout.depth_is_dense = false;
    layout.leading = view.strides[2];
  } else {
    return std::nullopt;
  }
  return layout;
}

bool suits_tensor_cores(const MatrixLayout& layout, DType type) {
  const auto vector = kVectorBytes / static_cast<std::int64_t>(size_of(type));
  return layout.depth_is_dense && layout.alignment >= kVectorBytes &&
         layout.leading % vector == 0 && layout.batch_stride % vector == 0;
}

}  // namespace

ProductOperands product_operands(const Region& region) {
  if (const auto* conv = region.as<ir::Conv>()) return window_operands(region, *conv);
  return matmul_operands(region.operands[0], region.operands[1]);
}

bool has_aligned_sizes(const ProductOperands& operands) {
  const auto vector = kVectorBytes / static_cast<std::int64_t>(size_of(operands.right.type));
  return operands.right.shape[1] % vector == 0 && operands.right.shape[2] % vector == 0;
}

ProductOperands with_aligned_sizes(ProductOperands operands) {
  const auto align = [](Operand& operand, int axis) {
    Shape padded = operand.shape;
    padded[axis] = round_up(padded[axis], kVectorBytes / size_of(operand.type));
    operand = {padded, operand.type, zero_padded(operand.element, operand.shape, padded)};
  };
  align(operands.left, 2);
  align(operands.right, 2);
  align(operands.right, 1);
  return operands;
}

Matrix place_matrix(const Operand& operand, Precision precision, Emitter& emitter) {
  if (const auto view = as_view(operand, emitter.buffers())) {
    // Eight bits work in no other layout, and a constant is repacked at no cost to an inference.
    const bool choosy =
        size_of(operand.type) == 1 ||
        (precision != Precision::fp32 && emitter.buffers()[view->buffer].is_constant());
    const auto layout = layout_of(*view, operand);
    if (layout && (!choosy || suits_tensor_cores(*layout, operand.type))) return {*view, *layout};
  }
  Shape stored = operand.shape;
  if (!operand.element.depends_on(ir::axis_variables(stored)[0])) stored[0] = 1;
  const View packed = emitter.materialize(operand.type, stored, operand.element);
  return {packed, *layout_of(packed, operand)};
}

}  // namespace dynotune::cuda
