#include "cuda/selection/suppression.h"

#include <cmath>

#include "cuda/selection/source.h"
#include "ir/early_exit.h"
#include "ir/transform.h"

namespace dynotune::cuda {

using ir::Expr;
using ir::Op;

std::optional<Suppression> Suppression::of(const ir::Kernel& kernel) {
  constexpr double kMostBits = 1 << 30;
  constexpr std::int64_t kMostPoints = 65535;
  // Seldom are more tried than this for each that is kept.
  constexpr std::int64_t kTriedPerSlot = 8;
  Suppression found(kernel);
  ir::visit({kernel.address}, [&](const Expr& part) {
    if (part->op == Op::reduce && ir::combiner_of(part) == Op::max) found.search_ = part;
  });
  const std::int64_t points = element_count(kernel.domain);
  if (!found.search_.defined() || points > kMostPoints || kernel.value->reduce_depth > 0) return {};
  const Expr& slot = found.search_.operand(0);
  const std::int64_t slots = ir::extent_of(found.search_);
  const Expr& guarded = found.search_.operand(1);
  const bool ends_early = guarded->op == Op::select &&
                          guarded.operand(2).same_as(ir::identity_of(Op::max, guarded->type));
  const Expr& term = ends_early ? guarded.operand(1) : guarded;
  ir::visit({term}, [&](const Expr& part) {
    if (part->op == Op::load && part->integer == kernel.buffer) found.rival_ = part;
    if (part->op == Op::select && ir::constant_value(part.operand(1)) == slots)
      found.suppresses_ = part.operand(0);
  });
  if (!found.rival_.defined() || !found.suppresses_.defined()) return {};
  const Expr next = cast(select(found.suppresses_, slots, slot + 1), DType::i32);
  if (!term.same_as(select(found.rival_ > 0, next, 0))) return {};
  const auto affordable = static_cast<std::int64_t>(std::sqrt(kMostBits / points));
  found.marked_steps_ = round_up(std::min({kernel.steps, kTriedPerSlot * slots, affordable}), 32);
  return found;
}

const char* Suppression::helpers() {
  return
#include "embedded/suppression.cuh.inc"
      ;
}

Expr Suppression::at_point(const Expr& expr, const Expr& point) const {
  return ir::substitute(expr, ir::unflatten(point, kernel_->domain));
}

void Suppression::print_is_pending(codegen::SourceWriter& writer, const Expr& point) const {
  print_lambda(writer, "is_open", kernel_->step(), at_point(ir::can_still_store(*kernel_), point));
  writer.line(fmt::format(
      "const auto is_pending = [&](int at) {{ return at < {} && is_open(at); }};", kernel_->steps));
}

std::string Suppression::marks_of(codegen::SourceWriter& writer, int marks, bool written) const {
  return fmt::format("(unsigned*){} + point * {}LL", writer.pointer(marks, written),
                     marked_steps_ * marked_steps_ / 32);
}

int Suppression::emit_marks(Emitter& emitter) const {
  constexpr int kWarps = 8;
  const std::int64_t points = element_count(kernel_->domain);
  const std::int64_t chunks = marked_steps_ / 32;
  const int marks = emitter.scratch(DType::u32, points * marked_steps_ * chunks);
  const Expr point = ir::variable(ir::kMaxRank - 1, points);
  const Expr earlier = ir::variable(ir::kMaxRank - 2, kernel_->steps);
  const Expr kept = ir::substitute(kernel_->value, kernel_->step(), earlier);
  const Expr test = at_point(
      ir::replace_loads(suppresses_,
                        [&](const Expr& load) { return load.same_as(rival_) ? kept : load; }),
      point);
  codegen::SourceWriter writer(emitter.buffers(), {});
  writer.line("const int point = blockIdx.z;");
  writer.bind(point, "point");
  print_is_pending(writer, point);
  writer.open("const auto suppresses = [&](int other, int step) -> bool");
  writer.bind(earlier, "integer_min(other, step)");
  writer.bind(kernel_->step(), "step");
  writer.expect({test});
  writer.line(fmt::format("return {};", writer.value(test)));
  writer.close(";");
  writer.line(fmt::format("mark_overlaps<{}>({}, is_pending, suppresses);", marked_steps_,
                          marks_of(writer, marks, true)));
  const auto splits = static_cast<unsigned>(std::min<std::int64_t>(ceil_div(chunks, kWarps), 4));
  emit_printed(writer, helpers(),
               {.grid = {static_cast<unsigned>(chunks), splits, static_cast<unsigned>(points)},
                .threads = 32 * kWarps,
                .wants_l1 = true},
               emitter);
  return marks;
}

void Suppression::print_scan(codegen::SourceWriter& writer, const Expr& point, int marks,
                             int warps) const {
  const std::int64_t slots = ir::extent_of(search_);
  const Expr slot = ir::variable(ir::kMaxRank - 4, slots);
  const Expr rival = at_point(ir::substitute(rival_, search_.operand(0), slot), point);
  print_is_pending(writer, point);
  print_lambda(writer, "is_taken", slot, rival > 0);
  writer.open("const auto keep = [&](int step, int slot)");
  writer.bind(kernel_->step(), "step");
  writer.bind(slot, "slot");
  writer.store(kernel_->buffer, {{rival.operand(0), at_point(kernel_->value, point)}});
  writer.close(";");
  // A model's slots start empty, but not those that a tactic is checked on.
  writer.line("bool has_any = false;");
  writer.line(fmt::format("for (int at = threadIdx.x; at < {}; at += {}) has_any |= is_taken(at);",
                          slots, 32 * warps));
  writer.line(fmt::format("first = __syncthreads_or(has_any) ? 0 : {};", marked_steps_));
  writer.line(fmt::format("if (first > 0) keep_unsuppressed<{}, {}, {}>({}, is_pending, keep);",
                          marked_steps_, slots, warps, marks_of(writer, marks, false)));
}

}  // namespace dynotune::cuda
