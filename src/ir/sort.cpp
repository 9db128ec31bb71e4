#include "ir/sort.h"

#include <algorithm>
#include <cmath>

#include "ir/extents.h"

namespace dynotune::ir {
namespace {

/// The key that `rank` is the rank_in_row() of, and whether its order is descending.
std::optional<std::pair<Expr, bool>> key_behind(const Expr& rank, const Expr& position) {
  if (rank->op != Op::reduce) return std::nullopt;
  std::optional<std::pair<Expr, bool>> found;
  visit(invariants_of(rank), [&](const Expr& part) {
    if (part->is_index || !part.depends_on(position)) return;
    for (const bool is_descending : {false, true}) {
      if (rank_in_row(part, position, is_descending).same_as(rank))
        found.emplace(part, is_descending);
    }
  });
  return found;
}

}  // namespace

Expr precedes(const Expr& a, const Expr& b, bool is_descending) {
  const Expr& low = is_descending ? b : a;
  const Expr& high = is_descending ? a : b;
  return is_float(a->type) ? !(high <= low) && !is_nan(low) : low < high;
}

Expr last_in_order(DType type, bool is_descending) {
  const DType arithmetic = arithmetic_type(type);
  if (is_float(type) && !is_descending) return real_constant(arithmetic, std::nan(""));
  return identity_of(is_descending ? Op::max : Op::min, arithmetic);
}

Expr rank_in_row(const Expr& key, const Expr& position, bool is_descending) {
  return reduce(Op::add, position->range.high + 1, [&](const Expr& k) {
    const Expr other = substitute(key, position, k);
    return cast(select(k < position, !precedes(key, other, is_descending),
                       precedes(other, key, is_descending)),
                DType::i32);
  });
}

std::optional<Sort> Sort::of(const Kernel& kernel) {
  if (kernel.domain.size() != 2 || kernel.steps != 1 || kernel.address->reduce_depth != 1 ||
      !kernel.further_stores.empty())
    return std::nullopt;
  const Expr position = variable(1, kernel.domain[1]);
  Expr place;
  visit({kernel.address}, [&](const Expr& part) {
    if (part->op == Op::to_index && part->reduce_depth > 0) place = part;
  });
  if (!place.defined() || place->range.low != 0 || place.operand(0)->op != Op::cast ||
      !kernel.value.same_as(cast(position, DType::i32)))
    return std::nullopt;

  const Shape kept{kernel.domain[0], place->range.high};
  const auto at_rank = [&](const Expr& expr, const Expr& rank) {
    return rewrite(expr, [&](const Expr& part) { return part.same_as(place) ? rank : part; });
  };
  if (kept[1] == 0 || kept[1] > kernel.domain[1] || at_rank(kernel.address, 0).depends_on(position))
    return std::nullopt;
  const Expr rank = axis_variables(kept)[1];
  const auto places = as_strided(at_rank(kernel.address, rank), kept);
  const auto found = key_behind(place.operand(0).operand(0), position);
  if (!places || !found || !is_always(at_rank(kernel.condition, rank)) ||
      constant_value(at_rank(kernel.condition, kept[1])) != 0.0)
    return std::nullopt;

  const auto& [key, is_descending] = *found;
  const auto is_result = [&](const Expr& load) { return load->integer == kernel.buffer; };
  if (std::ranges::any_of(loads_in({key}), is_result)) return std::nullopt;
  return Sort{.rows = kept[0],
              .size = kernel.domain[1],
              .count = kept[1],
              .key = is_float(key->type) || key->type == DType::u64 ? key : cast(key, DType::i64),
              .is_descending = is_descending,
              .places = *places};
}

}  // namespace dynotune::ir
