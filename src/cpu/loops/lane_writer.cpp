#include "cpu/loops/lane_writer.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/error.h"
#include "codegen/spelling.h"
#include "ir/early_exit.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using codegen::value_type;
using ir::Expr;
using ir::Op;

const Knob kPartialTotals({
    .name = "cpu:partial_totals",
    .values = {"32", "16", "64"},
    .help = "How many totals a generated loop keeps going at once along a long reduction.",
});

/// Whether `reduction`'s term is one of its own kind that only its loop can run.
bool has_inner_loop(const Expr& reduction) {
  const Expr& term = reduction.operand(1);
  return term->op == Op::reduce && term->integer == reduction->integer &&
         term.depends_on(reduction.operand(0));
}

std::string combined(const Expr& reduction, const std::string& total, const std::string& term) {
  return fmt::format(
      "{} = {};", total,
      codegen::spell_combination(ir::combiner_of(reduction), reduction->type, total, term));
}

}  // namespace

LaneWriter::LaneWriter(const Emitter& emitter)
    : source_(emitter.buffers(), {.cuda = false}), choices_(emitter.choices()) {}

std::string LaneWriter::declare(std::string_view type, const std::string& text) {
  std::string name = fmt::format("i{}", next_name_++);
  source_.line(fmt::format("const {} {} = {};", type, name, text));
  return name;
}

void LaneWriter::define(const Expr& variable, const std::string& text) {
  if (variable->op != Op::variable) return;
  source_.bind(variable, declare(value_type(variable), text));
  scopes_.back().variables |= variable->free_variables;
}

void LaneWriter::open(const std::string& header) {
  source_.open(header);
  scopes_.push_back({.variables = scopes_.back().variables});
}

void LaneWriter::close() {
  source_.close();
  scopes_.pop_back();
}

void LaneWriter::open_loop(const Expr& variable) {
  const std::string counter = fmt::format("n{}", next_name_++);
  open(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", value_type(variable), counter,
                   variable->range.high + 1));
  define(variable, counter);
}

void LaneWriter::open_lanes(const Lanes& lanes, bool unrolled) {
  source_.line(unrolled ? "DT_UNROLLED_LANES" : "DT_LANES");
  open(fmt::format("for (int lane = 0; lane < {}; ++lane)", lanes.count));
  define(lanes.variable, lanes.start + " + lane");
  for (const Scope& scope : scopes_) {
    for (const auto& [id, done] : scope.reductions) {
      const auto& [reduction, totals] = done;
      if (!totals.empty()) source_.bind(reduction, totals + "[lane]");
    }
  }
}

bool LaneWriter::is_done(const Expr& reduction) const {
  return std::ranges::any_of(
      scopes_, [&](const Scope& scope) { return scope.reductions.contains(reduction->id); });
}

void LaneWriter::hoist(const Expr& expr) { hoist_across(expr, {.variable = 0}); }

void LaneWriter::hoist_across(const Expr& expr, const Lanes& lanes) {
  std::unordered_set<ir::ExprId> seen;
  const std::function<void(const Expr&, std::uint64_t)> search = [&](const Expr& part,
                                                                     std::uint64_t defined) {
    if (!seen.insert(part->id).second) return;
    const std::uint64_t missing = part->free_variables & ~defined;
    if (part->op == Op::reduce) {
      if (is_done(part)) return;
      for (const Expr& invariant : ir::invariants_of(part)) search(invariant, defined);
      if (missing == 0) return reduce_along(part);
      if (missing != lanes.variable->free_variables) return;
      const std::string totals = new_totals(part, lanes.most);
      reduce_across(part, totals, lanes);
      scopes_.back().reductions[part->id] = {part, totals};
      return;
    }
    if (missing != 0 || part->reduce_depth > 0) {
      for (const Expr& operand : part->operands) search(operand, defined);
    }
    if (missing == 0) source_.value(part);
  };
  search(expr, scopes_.back().variables);
}

std::string LaneWriter::new_totals(const Expr& reduction, std::int64_t count) {
  std::string totals = fmt::format("totals{}", next_name_++);
  source_.line(fmt::format("alignas(64) {} {}[{}];", value_type(reduction), totals, count));
  source_.line(fmt::format(
      "for (auto& total : {}) total = {};", totals,
      codegen::spell_constant(ir::identity_of(ir::combiner_of(reduction), reduction->type))));
  return totals;
}

void LaneWriter::accumulate(const Expr& reduction, const std::string& totals, const Lanes& lanes) {
  // Unrolled, a few vectors of totals stay in registers.
  open_lanes(lanes, true);
  source_.line(combined(reduction, totals + "[lane]", source_.value(reduction.operand(1))));
  close();
}

void LaneWriter::reduce_across(const Expr& reduction, const std::string& totals,
                               const Lanes& lanes) {
  const Expr& term = reduction.operand(1);
  open_loop(reduction.operand(0));
  if (has_inner_loop(reduction) && term.depends_on(lanes.variable)) {
    for (const Expr& invariant : ir::invariants_of(term)) hoist_across(invariant, lanes);
    reduce_across(term, totals, lanes);
  } else {
    hoist_across(term, lanes);
    accumulate(reduction, totals, lanes);
  }
  close();
}

void LaneWriter::reduce_along(const Expr& reduction) {
  Expr innermost = reduction;
  while (has_inner_loop(innermost)) innermost = innermost.operand(1);
  constexpr std::int64_t kShortestSplit = 16;
  const std::int64_t extent = ir::extent_of(innermost);
  scopes_.back().reductions[reduction->id] = {reduction, ""};
  if (extent < kShortestSplit) {
    source_.value(reduction);
    return;
  }
  const int count =
      std::min<std::int64_t>(choices_.number(kPartialTotals), std::bit_floor<size_t>(extent / 2));
  const std::string totals = new_totals(reduction, count);
  add_partial_totals(reduction, totals, count);
  for (int half = count / 2; half > 0; half /= 2) {
    source_.line(fmt::format(
        "for (int lane = 0; lane < {}; ++lane) {}", half,
        combined(reduction, totals + "[lane]", fmt::format("{}[lane + {}]", totals, half))));
  }
  source_.bind(reduction, declare(value_type(reduction), totals + "[0]"));
}

void LaneWriter::add_partial_totals(const Expr& reduction, const std::string& totals, int count) {
  const Expr& position = reduction.operand(0);
  if (has_inner_loop(reduction)) {
    open_loop(position);
    for (const Expr& invariant : ir::invariants_of(reduction.operand(1))) hoist(invariant);
    add_partial_totals(reduction.operand(1), totals, count);
    close();
    return;
  }
  const std::int64_t rest = ir::extent_of(reduction) % count;
  const std::int64_t whole = ir::extent_of(reduction) - rest;
  const std::string start = fmt::format("n{}", next_name_++);
  const auto in_use = ir::terms_in_use(reduction);
  const std::string end = in_use ? source_.value(min(*in_use, whole)) : std::to_string(whole);
  open(fmt::format("for ({0} {1} = 0; {1} < {2}; {1} += {3})", value_type(position), start, end,
                   count));
  accumulate(reduction, totals, {position, start, std::to_string(count), count});
  close();
  if (rest == 0) return;
  if (in_use) open(fmt::format("if ({})", source_.value(*in_use > whole)));
  accumulate(reduction, totals, {position, std::to_string(whole), std::to_string(rest), rest});
  if (in_use) close();
}

}  // namespace dynotune::cpu
