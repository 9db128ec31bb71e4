#include "codegen/gpu_schedule.h"

#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

using ir::Expr;
using Kind = LoopShape::Kind;

constexpr int kItem = ir::kMaxRank - 3;
constexpr int kMember = ir::kMaxRank - 2;
constexpr int kStep = ir::kMaxRank - 1;

// Up to this many terms a thread keeps its share of a reduction in registers, so that a later
// pass over the same row, or a neighbouring window, reuses the loads.
constexpr std::int64_t kLongestUnrolled = 64;

/// Deals a length out to the members of an item, a vector at a time.
struct Dealer {
  std::int64_t length;
  int vector;
  Expr member;

  std::int64_t members() const { return member->range.high + 1; }
  std::int64_t rounds() const { return ceil_div(length, members() * vector); }
  bool unrolls() const { return rounds() * vector <= kLongestUnrolled; }
  Expr position(const Expr& round, int lane) const {
    return (round * members() + member) * vector + lane;
  }

  Expr reduce(const Expr& reduction) const {
    const ir::Op op = ir::combiner_of(reduction);
    const auto add_round = [&](Expr total, const Expr& round) {
      for (int lane = 0; lane < vector; ++lane) {
        const Expr term = ir::select(position(round, lane) < length,
                                     ir::term_of(reduction, position(round, lane)),
                                     ir::identity_of(op, reduction->type));
        total = total.defined() ? ir::binary(op, total, term) : term;
      }
      return total;
    };
    Expr total;
    if (unrolls() && (reduction->reduce_depth == 1 || members() > 1)) {
      for (std::int64_t round = 0; round < rounds(); ++round) total = add_round(total, round);
    } else {
      total = ir::reduce(op, rounds(), [&](const Expr& round) { return add_round({}, round); });
    }
    return members() > 1 ? ir::across_threads(op, total) : total;
  }
};

ir::Index spread(const std::vector<int>& axes, const ir::Index& positions, size_t rank) {
  ir::Index values(rank + 1);
  for (size_t k = 0; k < axes.size(); ++k) values[axes[k]] = positions[k];
  return values;
}

Store store_at(const Store& store, const ir::Index& values, const Expr& condition) {
  return {ir::substitute(store.address, values), ir::substitute(store.value, values),
          ir::substitute(store.condition, values) && condition};
}

/// Deals out the outermost reductions of the dealer's length that none of `varying` reaches.
Expr deal_reductions(const Expr& value, const Dealer& dealer, const std::vector<int>& varying) {
  std::uint64_t mask = 0;
  for (const int axis : varying) mask |= std::uint64_t{1} << axis;
  return ir::rewrite(value, [&](const Expr& part) {
    const bool dealt = is_outermost_reduction(part) && ir::extent_of(part) == dealer.length &&
                       (part->free_variables & mask) == 0;
    return dealt ? dealer.reduce(part) : part;
  });
}

void schedule_rows(GpuSchedule& schedule, const ir::Kernel& kernel, const Store& whole,
                   const LoopShape& loop, int vector) {
  const size_t rank = kernel.domain.size();
  const Shape outer = sizes_of(loop.outer_axes, kernel.domain);
  schedule.item = ir::variable(kItem, element_count(outer));
  const Dealer dealer{loop.reduction_length, vector, schedule.member};
  const Store row = store_at(
      {whole.address, deal_reductions(whole.value, dealer, loop.row_axes), whole.condition},
      spread(loop.outer_axes, ir::unflatten(schedule.item, outer), rank),
      ir::integer_constant(DType::boolean, 1));
  if (!dealer.unrolls()) schedule.step = ir::variable(kStep, dealer.rounds());
  const Shape along = sizes_of(loop.row_axes, kernel.domain);
  for (std::int64_t round = 0; round < (dealer.unrolls() ? dealer.rounds() : 1); ++round) {
    for (int lane = 0; lane < vector; ++lane) {
      const Expr column = dealer.position(schedule.step + round, lane);
      schedule.stores.back().push_back(store_at(
          row, spread(loop.row_axes, ir::unflatten(column, along), rank), column < dealer.length));
    }
  }
}

void schedule_points(GpuSchedule& schedule, const ir::Kernel& kernel, Store point,
                     const LoopShape& loop, const GpuTuning& tuning) {
  const bool deals_vectors = loop.reduces_along_memory && tuning.share > 1;
  const int lanes = deals_vectors ? 1 : tuning.vector;
  if (loop.kind == Kind::reduction) {
    const Dealer dealer{loop.reduction_length, deals_vectors ? tuning.vector : 1, schedule.member};
    point.value = deal_reductions(point.value, dealer, {});
    if (!deals_vectors) schedule.member_stride = tuning.threads / tuning.share;
  }
  const Shape sizes = sizes_of(loop.outer_axes, kernel.domain);
  Shape tiles = sizes;
  // The last axes before the fastest, and each thread's share of them.
  const Shape shares = tuning.lines > 1  ? Shape{tuning.lines, tuning.tile}
                       : tuning.tile > 1 ? Shape{tuning.tile}
                                         : Shape{};
  const auto tiled = [&](size_t k) { return sizes.size() - 1 - shares.size() + k; };
  for (size_t k = 0; k < shares.size(); ++k) tiles[tiled(k)] = ceil_div(sizes[tiled(k)], shares[k]);
  schedule.item = ir::variable(kItem, element_count(tiles) / lanes);
  schedule.step = ir::variable(kStep, kernel.steps);
  for (int place = 0; place < element_count(shares); ++place) {
    const ir::Index within = ir::unflatten(place, shares);
    for (int lane = 0; lane < lanes; ++lane) {
      ir::Index at = ir::unflatten(schedule.item * lanes + lane, tiles);
      Expr writes = ir::equal(schedule.member, 0);
      for (size_t k = 0; k < shares.size(); ++k) {
        at[tiled(k)] = at[tiled(k)] * shares[k] + within[k];
        writes = writes && at[tiled(k)] < sizes[tiled(k)];
      }
      ir::Index values = spread(loop.outer_axes, at, kernel.domain.size());
      values.back() = schedule.step;
      schedule.stores.back().push_back(store_at(point, values, writes));
    }
  }
}

}  // namespace

LoopShape gpu_loop_shape(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers) {
  LoopShape loop(kernel, buffers);
  if (loop.read_axis) {
    std::erase(loop.outer_axes, *loop.read_axis);
    loop.outer_axes.insert(loop.outer_axes.end() - 1, *loop.read_axis);
  }
  return loop;
}

GpuSchedule schedule_for_gpu(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                             const GpuTuning& tuning) {
  const LoopShape loop = gpu_loop_shape(kernel, buffers);
  GpuSchedule schedule{
      .member = ir::variable(kMember, tuning.share), .step = 0, .threads = tuning.threads};
  for (const auto& [buffer, address, value, condition] : kernel.stores()) {
    schedule.stores.emplace_back();
    if (loop.kind == Kind::row) {
      if (loop.rows_lie_side_by_side) schedule.member_stride = tuning.threads / tuning.share;
      schedule_rows(schedule, kernel, {address, value, condition}, loop, tuning.vector);
    } else {
      schedule_points(schedule, kernel, {address, value, condition}, loop, tuning);
    }
  }
  return schedule;
}

}  // namespace dynotune::codegen
