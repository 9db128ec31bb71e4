// The printer and the verifier of stages.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/stages.h"

namespace dynotune::passes {
namespace {

std::string print_work(const Stage& stage) {
  const ir::Speller spell = [](const ir::Expr& expr) { return ir::print(expr); };
  std::string text = (stage.is_joined() ? "joined" : spell(stage.value)) +
                     ir::print_valid(stage.valid) + ir::print_origins(stage.origins);
  if (stage.domain != stage.shape) text += "\n    over " + to_string(stage.domain);
  if (stage.operation) {
    const std::string fields = stage.operation->fields(spell);
    text += fmt::format("\n    acc = {} in {}{}{}", stage.operation->name(),
                        name_of(stage.precision), fields.empty() ? "" : ", ", fields);
  }
  for (const auto& [shape, type, element, stays_encoded] : stage.operands)
    text += fmt::format("\n      of {} = {}", ir::print(type, shape), spell(element));
  if (stage.update) text += "\n    then " + ir::print(*stage.update, spell);
  if (stage.home) text += "\n    in the memory of " + ir::numbered(*stage.home);
  if (stage.place) {
    text += fmt::format("\n    at {} in {}", spell(stage.place->address + stage.place->offset),
                        ir::numbered(stage.place->whole));
  }
  for (const int part : stage.parts) text += "\n  part " + ir::numbered(part);
  for (const Stage& piece : stage.pieces)
    text += fmt::format("\n  piece {} = {}", to_string(piece.shape), print_work(piece));
  return text;
}

std::string print_stage(const Stage& stage, int number) {
  const std::string work = stage.kind == Stage::Kind::input    ? "input"
                           : stage.kind == Stage::Kind::tensor ? "constant"
                                                               : print_work(stage);
  return fmt::format(
      "{}{}: {}{} = {}", stage.kind == Stage::Kind::output ? "output " : "", ir::numbered(number),
      ir::print(stage.type, stage.shape),
      stage.order.empty() ? "" : fmt::format(" in order {}", fmt::join(stage.order, ",")), work);
}

/// `stage` is stage `number`, or a piece of it.
void verify_stage(const Stages& stages, const Stage& stage, int number) {
  std::vector<int> axes(stage.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  ensure(stage.order.empty() || std::ranges::is_permutation(stage.order, axes),
         "an order of all the axes");
  if (!stage.is_computed()) return;
  ensure(element_count(stage.domain) == element_count(stage.shape), "a point for each element");
  int last_source = number - 1;
  ir::ExprScope scope{.source = [&](int source) -> std::optional<ir::LoadSource> {
    if (source < 0 || source > last_source || stages[source].kind == Stage::Kind::gone) return {};
    return ir::LoadSource{stages[source].type, stages[source].shape.size()};
  }};
  for (const Operand& operand : stage.operands) {
    scope.domain = operand.shape;
    ir::verify(operand.element, scope);
  }
  scope.domain = stage.domain;
  if (stage.operation) ir::verify(*stage.operation, shapes_of(stage.operands), scope);
  scope.has_accumulator = stage.is_heavy();
  ir::verify(stage.value, scope);
  ir::verify(stage.valid, scope);
  last_source = number;
  scope.domain = stage.shape;
  if (stage.update) ir::verify(*stage.update, scope);
  if (stage.is_joined()) {
    std::int64_t filled = 0;
    for (const int part : stage.parts) filled += element_count(stages[part].shape);
    for (const Stage& piece : stage.pieces) {
      verify_stage(stages, piece, number);
      filled += element_count(piece.shape);
    }
    ensure(filled == element_count(stage.shape), "a concatenation's parts to fill it");
  }
  for (const int source : stage.sources()) {
    ensure(source == number || stages[source].readers.contains(number),
           "each source to know its readers");
    ensure(!stage.is_constant || stages[source].is_constant, "a constant to read only constants");
  }
}

}  // namespace

std::string print(const Stages& stages) {
  std::string text;
  for (int number = 0; number < std::ssize(stages); ++number) {
    if (stages[number].kind != Stage::Kind::gone)
      text += print_stage(stages[number], number) + '\n';
  }
  return text;
}

void verify(const Stages& stages) {
  for (int number = 0; number < std::ssize(stages); ++number) {
    ir::verify_at([&] { return "at " + print_stage(stages[number], number); },
                  [&] { verify_stage(stages, stages[number], number); });
  }
}

}  // namespace dynotune::passes
