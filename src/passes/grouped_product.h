#pragma once

#include "passes/column_groups.h"
#include "region/program.h"

namespace dynotune::passes {

/// A product whose weights are reordered to put the members of each group side by side, while its
/// epilogue takes over the maps that read those.
class GroupedProduct {
 public:
  /// `product` stores whole rows of columns.
  GroupedProduct(PlacedRegion product, ColumnGroups groups);

  /// Every column of a group stores the gate's results, to the same places.
  std::optional<PlacedRegion> with_gate(const PlacedRegion& map, const GroupReader& gate) &&;

  /// The columns that `map` rotates get its results in place. False if those are no whole slice, or
  /// if it stores rows that the product does not.
  bool add_rotation(const PlacedRegion& map, const GroupReader& rotation);
  PlacedRegion with_rotations() &&;

 private:
  /// What the product's own epilogue gives for `member` of the point's group.
  ir::Expr element(const ir::Expr& member) const;
  /// `expr` of `map`, at `point`, as the product's epilogue computes it.
  ir::Expr taken(const ir::Expr& expr, const PlacedRegion& map, const ir::Index& point);

  PlacedRegion placed_;
  ColumnGroups groups_;
  /// The epilogue and the columns that it came with.
  ir::Kernel own_;
  std::int64_t width_;
  // Of a point of the new domain.
  ir::Expr row_;
  ir::Expr group_;
  ir::Expr member_;
  /// For each member, with the rotations so far.
  std::vector<ir::Expr> rotated_;
};

}  // namespace dynotune::passes
