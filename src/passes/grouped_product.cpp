#include "passes/grouped_product.h"

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"
#include "passes/shuffle.h"

namespace dynotune::passes {

using ir::Expr;

GroupedProduct::GroupedProduct(PlacedRegion product, ColumnGroups groups)
    : placed_(std::move(product)),
      groups_(groups),
      own_(placed_.region.kernel),
      width_(own_.domain[1]),
      row_(ir::floor_div(own_.address - ir::variable(1, width_), width_)) {
  const std::int64_t columns = width_ / groups.members * groups.room();
  placed_.region.kernel.domain[1] = columns;
  group_ = ir::floor_div(ir::variable(1, columns), groups.room());
  member_ = ir::floor_mod(ir::variable(1, columns), groups.room());

  Operand& weights = placed_.region.operands[1];
  const int axis = placed_.region.as<ir::Conv>() != nullptr ? 0 : 1;
  const Expr filter = ir::variable(axis, columns);
  const Expr member = ir::min(ir::floor_mod(filter, groups.room()), groups.members - 1);
  weights.shape[axis] = columns;
  weights.element = ir::substitute(weights.element, ir::variable(axis, width_),
                                   groups.column(ir::floor_div(filter, groups.room()), member));
}

std::optional<PlacedRegion> GroupedProduct::with_gate(const PlacedRegion& map,
                                                      const GroupReader& gate) && {
  const Expr position = ir::floor_div(gate.anchor, groups_.period()) * groups_.distance +
                        ir::floor_mod(gate.anchor, groups_.distance);
  const auto point =
      unshuffled(position, map.region.kernel.domain, row_ * (width_ / groups_.members) + group_);
  if (!point) return std::nullopt;
  const auto take_store = [&](const auto& from, auto& to) {
    to.buffer = take_buffer(placed_, map.buffers[from.buffer], map.region.buffers[from.buffer]);
    to.address = taken(from.address, map, *point);
    to.value = taken(from.value, map, *point);
    to.condition = taken(from.condition, map, *point);
  };
  ir::Kernel& kernel = placed_.region.kernel;
  take_store(gate.kernels[0], kernel);
  for (const ir::Store& store : gate.kernels[0].further_stores)
    take_store(store, kernel.further_stores.emplace_back());
  add_origins(placed_.origins, map.origins);
  return std::move(placed_);
}

bool GroupedProduct::add_rotation(const PlacedRegion& map, const GroupReader& rotation) {
  const Expr read = ir::floor_mod(rotation.anchor, width_);
  const std::int64_t first = read->range.low;
  const std::int64_t count = read->range.high + 1 - first;
  const Shape& domain = map.region.kernel.domain;
  if (first % groups_.period() != 0 || count % groups_.period() != 0 ||
      element_count(domain) * width_ != element_count(own_.domain) * count)
    return false;
  const auto point =
      unshuffled(ir::floor_div(rotation.anchor, width_) * count + read - first, domain,
                 row_ * count + ir::floor_mod(groups_.column(group_, 0) - first, count));
  if (!point) return false;
  // A map may also store zeros in the padding, which the product leaves out.
  const Expr condition = ir::substitute(map.region.kernel.condition, *point);
  if (!ir::both(condition, own_.condition).same_as(ir::both(condition, condition))) return false;
  if (rotated_.empty()) rotated_ = {element(0), element(1)};
  const Expr is_rotated = ir::in_range(
      ir::floor_div(group_, groups_.distance) - first / groups_.period(), count / groups_.period());
  for (const int member : {0, 1}) {
    rotated_[member] =
        select(is_rotated, taken(rotation.kernels[member].value, map, *point), rotated_[member]);
  }
  add_origins(placed_.origins, map.origins);
  return true;
}

PlacedRegion GroupedProduct::with_rotations() && {
  placed_.region.kernel.address = row_ * width_ + groups_.column(group_, member_);
  placed_.region.kernel.value = select(member_ < 1, rotated_[0], rotated_[1]);
  return std::move(placed_);
}

Expr GroupedProduct::element(const Expr& member) const {
  const Expr value =
      ir::substitute(own_.value, ir::variable(1, width_), groups_.column(group_, member));
  return ir::replace_loads(value, [&](const Expr& load) {
    return is_accumulator(load)
               ? ir::load(ir::kAccumulator, load->type, {group_ * groups_.room() + member})
               : load;
  });
}

Expr GroupedProduct::taken(const Expr& expr, const PlacedRegion& map, const ir::Index& point) {
  return ir::replace_loads(
      moved_into(placed_, ir::substitute(expr, point), map),
      [&](const Expr& load) { return is_neighbour(load) ? element(load.operand(0)) : load; });
}

}  // namespace dynotune::passes
