#include "cuda/tensor_core/batched_product.h"

#include <algorithm>

#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Index;

/// A matmul's axes, as those that choose a right matrix and those that number its rows.
struct BatchAxes {
  /// Both have all axes of the result but the last, with 1 for the other's.
  Shape bundles;
  Shape rows;

  explicit BatchAxes(const Region& region)
      : bundles(region.kernel.domain.size() - 1, 1),
        rows(region.kernel.domain.begin(), region.kernel.domain.end() - 1) {
    const Operand& right = region.operands[1];
    const Index at = ir::axis_variables(right.shape);
    for (size_t axis = 0; axis + 2 < at.size(); ++axis) {
      if (right.element.depends_on(at[axis])) std::swap(bundles[axis], rows[axis]);
    }
  }

  Index point(const Expr& bundle, const Expr& row, const Expr& last) const {
    Index point = ir::unflatten(row, rows);
    const Index matrix = ir::unflatten(bundle, bundles);
    for (size_t axis = 0; axis < point.size(); ++axis) point[axis] = point[axis] + matrix[axis];
    point.push_back(last);
    return point;
  }
};

}  // namespace

std::optional<Product> as_batched_product(const Region& region) {
  // Thinner matrices would leave most of each mma instruction empty.
  constexpr std::int64_t kThinnest = 8;
  if (!region.as<ir::MatMul>() || as_product(region)) return std::nullopt;
  const Operand& left = region.operands[0];
  const Operand& right = region.operands[1];
  if (size_of(left.type) != 2 || !is_float(left.type) || right.type != left.type ||
      region.flops() == 0)
    return std::nullopt;
  const BatchAxes axes(region);
  const std::int64_t width = right.shape.back();
  const std::int64_t bundles = element_count(axes.bundles);
  const std::int64_t pitch = bundles == 1 ? width : round_up(width, 32);
  Product product{.region = &region,
                  .type = left.type,
                  .images = element_count(axes.rows),
                  .channels = left.shape.back(),
                  .columns = bundles * pitch,
                  .bundles = bundles,
                  .bundle_columns = pitch};
  if (std::min({product.images, product.channels, width}) < kThinnest ||
      std::max({product.images, product.channels, product.columns}) > kLargestProductExtent) {
    return std::nullopt;
  }
  // The columns that pad a bundle repeat its last ones, and store the same results again.
  product.point = [=](const Expr& row, const Expr& column) {
    if (bundles == 1) return axes.point(0, row, column);
    const std::int64_t run = ir::alignment_of(width, 4);
    const Expr place = ir::floor_mod(column, pitch);
    return axes.point(
        ir::floor_div(column, pitch), row,
        ir::min(ir::floor_div(place, run), width / run - 1) * run + ir::floor_mod(place, run));
  };
  product.input = [=, &left](const Expr& row, const Expr&, const Expr&, const Expr& channel) {
    return ir::substitute(left.element,
                          axes.point(RunSpace{.heads = bundles}.head(), row, channel));
  };
  product.filter = [point = product.point, &right](const Expr& column, const Expr&, const Expr&,
                                                   const Expr& channel) {
    Index at = point(0, column);
    at.end()[-2] = channel;
    return ir::substitute(right.element, at);
  };
  return product;
}

}  // namespace dynotune::cuda
