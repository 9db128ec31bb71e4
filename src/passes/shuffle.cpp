// The digits are read off the address's values, so its spelling does not matter.
#include "passes/shuffle.h"

#include <algorithm>

#include "ir/index.h"
#include "ir/transform.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;

constexpr std::int64_t kLongestTabulated = 1 << 20;

bool is_made_of_digits(const Expr& index) {
  bool is_plain = true;
  ir::visit({index}, [&](const Expr& part) {
    is_plain &= part->op == Op::variable || part->op == Op::constant || part->op == Op::affine ||
                part->op == Op::floor_div || part->op == Op::floor_mod;
  });
  return is_plain;
}

/// `index` is made of digits of one variable.
std::int64_t index_at(const Expr& index, std::int64_t position) {
  if (index->op == Op::variable) return position;
  if (index->op == Op::floor_div || index->op == Op::floor_mod) {
    const std::int64_t whole = index_at(index.operand(0), position);
    const std::int64_t quotient = ir::floor_quotient(whole, index->integer);
    return index->op == Op::floor_div ? quotient : whole - quotient * index->integer;
  }
  std::int64_t sum = index->integer;
  for (size_t k = 0; k < index->operands.size(); ++k)
    sum += index->coefficients[k] * index_at(index.operand(k), position);
  return sum;
}

/// `values` start at 0.
std::optional<std::vector<Digit>> digits_giving(const std::vector<std::int64_t>& values) {
  std::vector<Digit> digits;
  const auto length = std::ssize(values);
  for (std::int64_t unit = 1; unit < length; unit *= digits.back().radix) {
    Digit& digit = digits.emplace_back(Digit{unit, 2, values[unit]});
    while (digit.radix * unit < length && values[digit.radix * unit] == digit.radix * digit.stride)
      ++digit.radix;
    if (length % (unit * digit.radix) != 0) return std::nullopt;
  }
  for (std::int64_t position = 0; position < length; ++position) {
    std::int64_t sum = 0;
    for (const auto& [unit, radix, stride] : digits) sum += position / unit % radix * stride;
    if (sum != values[position]) return std::nullopt;
  }
  return digits;
}

}  // namespace

std::optional<AxisDigits> AxisDigits::of(const Expr& address, const Expr& axis) {
  if (axis->op == Op::constant) return AxisDigits{};
  ir::Sum own;
  for (const ir::Term& term : ir::Sum::of(address).terms) {
    if (term.atom.depends_on(axis)) own.terms.push_back(term);
  }
  const std::int64_t length = axis->range.high + 1;
  if (own.terms.size() == 1 && own.terms[0].atom.same_as(axis))
    return AxisDigits{.digits = {{1, length, own.terms[0].coefficient}}};
  const Expr share = own.to_expr();
  if (share->free_variables != axis->free_variables || !is_made_of_digits(share) ||
      length > kLongestTabulated)
    return std::nullopt;

  std::vector<std::int64_t> values(length);
  for (std::int64_t position = 0; position < length; ++position)
    values[position] = index_at(share, position);
  const auto least = std::ranges::min_element(values);
  const std::int64_t start = least - values.begin();
  const std::int64_t first = *least;
  std::ranges::rotate(values, least);
  for (std::int64_t& value : values) value -= first;
  auto digits = digits_giving(values);
  if (!digits) return std::nullopt;
  return AxisDigits{start, std::move(*digits)};
}

std::optional<ir::Index> unshuffled(const Expr& address, const Shape& shape, const Expr& position) {
  ir::Index index;
  ir::Index starts;
  std::vector<Digit> all;
  for (const Expr& axis : ir::axis_variables(shape)) {
    const std::optional<AxisDigits> own = AxisDigits::of(address, axis);
    if (!own) return std::nullopt;
    Expr at = 0;
    for (const auto& [unit, radix, stride] : own->digits) {
      if (stride <= 0) return std::nullopt;
      at = at + ir::floor_mod(ir::floor_div(position, stride), radix) * unit;
      all.push_back({unit, radix, stride});
    }
    index.push_back(ir::floor_mod(at + own->start, shape[index.size()]));
    starts.emplace_back(own->start);
  }
  std::ranges::sort(all, {}, &Digit::stride);
  std::int64_t covered = 1;
  for (const Digit& digit : all) {
    if (digit.stride != covered) return std::nullopt;
    covered *= digit.radix;
  }
  if (!ir::substitute(address, starts).same_as(0)) return std::nullopt;
  return index;
}

}  // namespace dynotune::passes
