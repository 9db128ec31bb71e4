#pragma once

#include <optional>

#include "region/region.h"

namespace dynotune::passes {

/// Columns of a product that are used together: so many `members`, `distance` apart.
struct ColumnGroups {
  std::int64_t members = 0;
  std::int64_t distance = 0;

  std::int64_t period() const { return members * distance; }
  /// The columns that a group takes once its members lie side by side. It divides a thread's run.
  std::int64_t room() const { return members == 3 ? 4 : members; }
  /// The column that `member` of `group` had before that.
  ir::Expr column(const ir::Expr& group, const ir::Expr& member) const {
    return ir::floor_div(group, distance) * period() + member * distance +
           ir::floor_mod(group, distance);
  }
  bool operator==(const ColumnGroups&) const = default;
};

/// A map that reads a product's result one group of columns at a time.
struct GroupReader {
  ColumnGroups groups;
  /// In these, `load(kAccumulator, {k})` is member k. A gate has one, which makes one result of a
  /// group. A rotation has one for each member, which makes that member anew.
  std::vector<ir::Kernel> kernels;
  /// Over the map's domain: the address in the product's result of the member that a point makes
  /// anew, or of a gate's first.
  ir::Expr anchor;

  bool is_gate() const { return kernels.size() == 1; }

  /// `source` is `map`'s number for the result, whose rows have `width` columns.
  static std::optional<GroupReader> of(const Region& map, int source, std::int64_t width);
};

}  // namespace dynotune::passes
