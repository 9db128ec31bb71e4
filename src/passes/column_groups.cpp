// The groups are read off the addresses of a map's loads, so its spelling does not matter.
#include "passes/column_groups.h"

#include <algorithm>
#include <set>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

constexpr std::int64_t kMostGroupMembers = 4;

/// Of `addresses` from the first of them, if those are all constant.
std::optional<std::set<std::int64_t>> offsets_of(const std::vector<Expr>& addresses) {
  std::set<std::int64_t> offsets;
  for (const Expr& address : addresses) {
    const Expr offset = address - addresses[0];
    if (offset->op != ir::Op::constant) return std::nullopt;
    offsets.insert(offset->integer);
  }
  return offsets;
}

/// `kernel` with members for its loads of `source`, if all are of the group that starts at `first`.
std::optional<ir::Kernel> by_members(ir::Kernel kernel, int source, const ColumnGroups& groups,
                                     const Expr& first) {
  bool fits = ir::floor_mod(ir::floor_div(first, groups.distance), groups.members).same_as(0);
  const auto as_member = [&](const Expr& load) {
    if (load->integer != source) return load;
    for (std::int64_t member = 0; member < groups.members; ++member) {
      if (load.operand(0).same_as(first + member * groups.distance))
        return ir::load(ir::kAccumulator, DType::f32, {member});
    }
    fits = false;
    return load;
  };
  kernel.value = ir::replace_loads(kernel.value, as_member);
  for (ir::Store& store : kernel.further_stores)
    store.value = ir::replace_loads(store.value, as_member);
  fits &= ir::reads_neighbours(kernel.value);
  return fits && addresses_read({.kernel = kernel}, source).empty() ? std::optional(kernel)
                                                                    : std::nullopt;
}

std::optional<GroupReader> as_gate(const Region& map, int source) {
  const std::vector<Expr> addresses = addresses_read(map, source);
  const auto offsets = offsets_of(addresses);
  if (!offsets) return std::nullopt;
  const std::int64_t least = *offsets->begin();
  const ColumnGroups groups{std::ssize(*offsets), *std::next(offsets->begin()) - least};
  if (groups.members > kMostGroupMembers ||
      element_count(map.kernel.domain) * groups.members != map.buffers[source].count)
    return std::nullopt;
  const Expr first = addresses[0] + least;
  const auto kernel = by_members(map.kernel, source, groups, first);
  return kernel ? std::optional(GroupReader{groups, {*kernel}, first}) : std::nullopt;
}

/// A partial rotation turns only the first period of `last`. Its test for a pair's first member
/// is restated for every period, so that it holds of a whole member.
Expr with_periodic_test(const Expr& value, const Expr& last, const ColumnGroups& pairs) {
  if (value->op != ir::Op::select || !value.operand(0).same_as(last < pairs.period())) return value;
  const Expr turned = with_part(value.operand(1), last < pairs.distance,
                                ir::floor_mod(last, pairs.period()) < pairs.distance);
  return select(value.operand(0), turned, value.operand(2));
}

/// The pairs lie along the last axis. A point makes anew the element at `anchor`.
std::optional<GroupReader> as_rotation(const Region& map, int source, const ColumnGroups& pairs,
                                       const Expr& anchor) {
  const Expr last = ir::axis_variables(map.kernel.domain).back();
  if ((anchor - last).depends_on(last) || map.kernel.domain.back() % pairs.period() != 0)
    return std::nullopt;
  const Expr pair =
      ir::floor_div(last, pairs.period()) * pairs.distance + ir::floor_mod(last, pairs.distance);
  GroupReader reader{.groups = pairs, .anchor = anchor};
  for (const int member : {0, 1}) {
    ir::Kernel own = map.kernel;
    own.value = ir::substitute(with_periodic_test(own.value, last, pairs), last,
                               pairs.column(pair, member));
    const auto kernel =
        by_members(own, source, pairs, ir::substitute(anchor, last, pairs.column(pair, 0)));
    if (!kernel) return std::nullopt;
    reader.kernels.push_back(*kernel);
  }
  return reader;
}

std::optional<GroupReader> find_rotation(const Region& map, int source) {
  if (map.kernel.domain.empty() || !map.kernel.further_stores.empty()) return std::nullopt;
  const std::vector<Expr> addresses = addresses_read(map, source);
  std::set<std::int64_t> at_origin;
  for (const Expr& address : addresses) {
    const Expr offset = ir::substitute(address, ir::Index(map.kernel.domain.size(), 0));
    if (offset->op == ir::Op::constant) at_origin.insert(offset->integer);
  }
  if (at_origin.size() < 2) return std::nullopt;
  const ColumnGroups pairs{2, *std::next(at_origin.begin()) - *at_origin.begin()};
  // Interleaved pairs may be read only by their first and second elements.
  const Expr parity = ir::floor_mod(ir::axis_variables(map.kernel.domain).back(), 2);
  for (const Expr& address : addresses) {
    for (const Expr& anchor : {address, address + parity}) {
      if (auto reader = as_rotation(map, source, pairs, anchor)) return reader;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<GroupReader> GroupReader::of(const Region& map, int source, std::int64_t width) {
  const ir::Kernel& kernel = map.kernel;
  if (!map.is_loop() || kernel.steps != 1 || kernel.value->reduce_depth > 0 ||
      kernel.address->has_load || kernel.condition->has_load ||
      addresses_read(map, source).size() < 2)
    return std::nullopt;
  std::optional<GroupReader> reader = as_gate(map, source);
  if (!reader) reader = find_rotation(map, source);
  return reader && width % reader->groups.period() == 0 ? reader : std::nullopt;
}

}  // namespace dynotune::passes
