#include "cuda/tensor_core/key_blocks.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Op;

/// A key whose offset is this far below its row's best has no weight. Masks add -10000 or less.
constexpr double kMaskDepth = 9000;
/// An offset this low leaves nothing of the product that it is added to.
constexpr double kAbsorbingOffset = -1e30;
/// Among a lane's bits: one of its keys needs more than a bit.
constexpr std::int64_t kNotBinary = std::int64_t{1} << 32;

Expr entry_of(const View& view, const ir::Index& index, DType type = DType::f32) {
  return ir::load(view.buffer, type, {ir::dot(index, view.strides)});
}

}  // namespace

KeyBlocks::KeyBlocks(const Region& region)
    : region_(region), parts_(split(region.as<ir::Attention>()->score)) {}

std::optional<KeyBlocks::Parts> KeyBlocks::split(const Expr& score) {
  const Expr zero = ir::real_constant(score->type, 0);
  if (score->op == Op::load) return Parts{zero, ir::always()};
  const auto& operands = score->operands;
  const auto own = std::ranges::find_if(operands, ir::reads_accumulator);
  std::optional<Parts> parts;
  if (std::ranges::count_if(operands, ir::reads_accumulator) == 1 && is_float((*own)->type))
    parts = split(*own);
  if (parts && score->op == Op::select) {
    const Expr keeps = own == operands.begin() + 1 ? operands[0] : !operands[0];
    const Expr& filler = operands[own == operands.begin() + 1 ? 2 : 1];
    return Parts{select(keeps, parts->offset, filler), keeps && parts->is_plain, parts->scale};
  }
  const bool is_first = own == operands.begin();
  if (parts && operands.size() == 2 &&
      (is_first || (score->op != Op::sub && score->op != Op::div))) {
    if (auto both = combine(score->op, *parts, operands[is_first ? 1 : 0])) return both;
  }
  // Any function of the product alone, such as a soft cap.
  if (score->free_variables != 0 || ir::loads_in({score}).size() > 1) return {};
  return Parts{zero, !ir::always()};
}

std::optional<KeyBlocks::Parts> KeyBlocks::combine(Op op, Parts parts, const Expr& other) {
  const std::optional<double> number = ir::constant_value(other);
  if (op == Op::add || op == Op::sub) {
    parts.is_plain = parts.is_plain && equal(other, 0);
  } else if ((op == Op::mul || op == Op::div) && number > 0) {
    parts.scale *= op == Op::mul ? *number : 1 / *number;
  } else if (op == Op::mul) {
    parts.is_plain = parts.is_plain && equal(other, 1);
  } else if (op != Op::max || number.value_or(0) > -kMaskDepth) {
    return {};
  }
  parts.offset = ir::binary(op, parts.offset, other);
  return parts;
}

bool KeyBlocks::needs_table() const {
  if (!parts_) return false;
  const ir::Index at = ir::axis_variables(ir::Attention::score_shape(shapes_of(region_.operands)));
  // What differs from head to head is a bias, and not worth reading twice in every run.
  return parts_->offset.depends_on(at[3]) && parts_->offset->reduce_depth == 0 &&
         (!parts_->offset.depends_on(at[1]) ||
          reads_only_constants(parts_->offset, region_.buffers));
}

double KeyBlocks::plain_scale() const {
  return parts_ && (needs_table() || ir::is_always(parts_->is_plain)) ? parts_->scale : 0;
}

Expr KeyBlocks::key_counts() const {
  const Expr key = ir::axis_variables(ir::Attention::score_shape(shapes_of(region_.operands)))[3];
  const Expr& key_count = region_.as<ir::Attention>()->key_count;
  return key_count.defined() ? key < key_count : ir::always();
}

Expr KeyBlocks::offset() const {
  return select(key_counts(), cast(parts_->offset, DType::f32),
                ir::identity_of(Op::max, DType::f32));
}

View KeyBlocks::emit_bits(const Shape& by_row, std::int64_t step_keys, const View& bests,
                          Emitter& emitter) const {
  const std::int64_t keys = region_.operands[1].shape[2];
  const Shape shape{by_row[0], by_row[1], by_row[2], by_row[3], 4};
  const ir::Index at = ir::axis_variables(shape);
  const Expr best = entry_of(bests, {at[0], at[1], at[2]});
  const auto number = [](std::int64_t value) { return ir::integer_constant(DType::i64, value); };
  const Expr word = ir::reduce(Op::bit_or, step_keys / 8, [&](const Expr& pair) {
    Expr both = number(0);
    for (const int side : {0, 1}) {
      const Expr key = at[3] * step_keys + pair * 8 + at[4] * 2 + side;
      const ir::Index place{at[0], at[1], at[2], min(key, keys - 1)};
      const Expr own = ir::substitute(offset(), place);
      const Expr has_weight = key < keys && !equal(own, ir::identity_of(Op::max, DType::f32)) &&
                              !(own < best - kMaskDepth);
      const Expr is_simple =
          equal(own, best) && (ir::substitute(parts_->is_plain, place) || best <= kAbsorbingOffset);
      const Expr bit = ir::binary(Op::shift_left, number(1), cast(pair * 2 + side, DType::i64));
      both = both || select(has_weight, select(is_simple, bit, number(kNotBinary)), number(0));
    }
    return both;
  });
  return emitter.materialize(DType::i64, shape, word);
}

BlockTables KeyBlocks::emit_tables(std::int64_t tile_queries, std::int64_t step_keys,
                                   Emitter& emitter) const {
  const Shape whole = ir::Attention::score_shape(shapes_of(region_.operands));
  const ir::Index position = ir::axis_variables(whole);
  const Expr lowest = ir::identity_of(Op::max, DType::f32);
  const Expr counts = key_counts();
  const Expr offset = this->offset();

  Shape by_row{1, 1, 1, ceil_div(whole[3], step_keys)};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (offset.depends_on(position[axis]) || parts_->is_plain.depends_on(position[axis]))
      by_row[axis] = whole[axis];
  }
  const auto over_step = [&](Op op, const Expr& term) {
    return ir::reduce(op, step_keys, [&](const Expr& within) {
      ir::Index at = ir::axis_variables(by_row);
      at[3] = min(at[3] * step_keys + within, whole[3] - 1);
      return ir::substitute(term, at);
    });
  };
  // A row's greatest offset in a step. Infinity stands for the 0 of a step that is all plain.
  const View peaks = emitter.materialize(DType::f32, by_row,
                                         select(over_step(Op::bit_and, counts && parts_->is_plain),
                                                -lowest, min(over_step(Op::max, offset), FLT_MAX)));

  const auto peak_of = [&](const Expr& entry) { return select(equal(entry, -lowest), 0, entry); };
  const auto best_of = [&](const ir::Index& row) {
    return ir::reduce(Op::max, by_row[3], [&](const Expr& step) {
      return peak_of(entry_of(peaks, {row[0], row[1], row[2], step}));
    });
  };
  const Shape rows{by_row[0], by_row[1], by_row[2]};
  std::optional<View> bests;
  std::optional<View> bits;
  if (rows[2] > 1) {
    bests = emitter.materialize(DType::f32, rows, best_of(ir::axis_variables(rows)));
    bits = emit_bits(by_row, step_keys, *bests, emitter);
  }

  Shape by_tile = by_row;
  by_tile[2] = ceil_div(by_row[2], tile_queries);
  const ir::Index at = ir::axis_variables(by_tile);
  const auto over_rows = [&](const std::function<Expr(const Expr&)>& test) {
    return ir::reduce(Op::bit_and, std::min(tile_queries, by_row[2]), [&](const Expr& within) {
      return test(min(at[2] * tile_queries + within, by_row[2] - 1));
    });
  };
  const auto entry = [&](const Expr& row) { return entry_of(peaks, {at[0], at[1], row, at[3]}); };
  const Expr is_empty = over_rows([&](const Expr& row) {
    const ir::Index place{at[0], at[1], row};
    const Expr best = bests ? entry_of(*bests, place) : best_of(place);
    return peak_of(entry(row)) < best - kMaskDepth || equal(entry(row), lowest);
  });
  const Expr is_plain = over_rows([&](const Expr& row) { return equal(entry(row), -lowest); });
  const auto number = [](BlockKind kind) {
    return ir::integer_constant(DType::u8, static_cast<int>(kind));
  };
  const Expr is_binary = !bits ? !ir::always() : over_rows([&](const Expr& row) {
    Expr all = ir::always();
    for (int lane = 0; lane < 4; ++lane)
      all = all && entry_of(*bits, {at[0], at[1], row, at[3], lane}, DType::i64) < kNotBinary;
    return all;
  });
  const Expr other = select(is_binary, number(BlockKind::binary), number(BlockKind::masked));
  const Expr kind =
      select(is_empty, number(BlockKind::empty), select(is_plain, number(BlockKind::plain), other));
  return {emitter.materialize(DType::u8, by_tile, kind), bests, bits};
}

}  // namespace dynotune::cuda
