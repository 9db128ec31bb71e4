#include "kernel_tuning/space/tape.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

double exact_or_unknown(double value) { return std::abs(value) < 0x1p53 ? value : kUnknown; }

/// The operators that need a divisor other than zero, or whole numbers.
double integral_step(Operator op, double a, double b) {
  const auto left = static_cast<std::int64_t>(a);
  const auto right = static_cast<std::int64_t>(b);
  const bool whole = left == a && right == b;
  if (op == Operator::modulo || op == Operator::floor_divide) {
    if (b == 0) return kUnknown;
    // Integer division is several times faster than fmod.
    if (whole && left >= 0 && right > 0)
      return op == Operator::modulo ? left % right : left / right;
    return op == Operator::modulo ? floored_remainder(a, b) : floored_quotient(a, b);
  }
  if (!whole) return kUnknown;
  switch (op) {
    case Operator::bit_and:
      return left & right;
    case Operator::bit_or:
      return left | right;
    case Operator::bit_xor:
      return left ^ right;
    case Operator::shift_left:
      return right >= 0 && right < 64 ? std::ldexp(a, right) : kUnknown;
    case Operator::shift_right:
      return right >= 0 && right < 64 ? left >> right : kUnknown;
    default:
      return kUnknown;
  }
}

inline double tape_step(Operator op, double a, double b) {
  if (std::isunordered(a, b)) return kUnknown;
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::power:
      return std::pow(a, b);
    case Operator::less:
      return a < b ? 1 : 0;
    case Operator::at_most:
      return a <= b ? 1 : 0;
    case Operator::greater:
      return a > b ? 1 : 0;
    case Operator::at_least:
      return a >= b ? 1 : 0;
    case Operator::equal:
      return a == b ? 1 : 0;
    case Operator::unequal:
      return a != b ? 1 : 0;
    default:
      return integral_step(op, a, b);
  }
}

}  // namespace

class Tape::Compiler {
 public:
  Compiler(Tape& tape, const std::vector<std::string>& inputs, const Json& constants)
      : tape_(tape), inputs_(inputs), constants_(constants) {
    for (size_t input = 0; input < inputs.size(); ++input) new_cell(kUnknown, input + 1);
  }

  int cell_of(const Syntax& node) {
    using Kind = Syntax::Kind;
    const std::vector<Syntax>& operands = node.operands;
    switch (node.kind) {
      case Kind::literal:
        return new_cell(number(node.value));
      case Kind::name:
        return variable(node.name());
      case Kind::binary:
        return operation(node.operators[0], cell_of(operands[0]), cell_of(operands[1]));
      case Kind::comparison:
        return chain(node);
      case Kind::negation:
        return operation(Operator::equal, cell_of(operands[0]), new_cell(0));
      case Kind::conditional:
        return select(cell_of(operands[1]), cell_of(operands[0]), cell_of(operands[2]));
      case Kind::conjunction:
      case Kind::disjunction:
        return logic(node);
      case Kind::call:
        return extreme_of(node);
      default:
        return new_cell(kUnknown);
    }
  }

 private:
  int new_cell(double value, int level = 0) {
    tape_.cells_.push_back(value);
    stage_of_.push_back(level);
    return stage_of_.size() - 1;
  }

  int variable(const std::string& name) {
    const auto input = std::ranges::find(inputs_, name);
    if (input != inputs_.end()) return input - inputs_.begin();
    return new_cell(constants_.contains(name) ? number(constants_[name]) : kUnknown);
  }

  int emit(Instruction step) {
    const int level =
        std::max({stage_of_[step.first], stage_of_[step.second], stage_of_[step.third]});
    step.target = new_cell(kUnknown, level);
    tape_.levels_[level].push_back(step);
    return step.target;
  }
  int operation(Operator op, int left, int right) {
    return emit({Instruction::Kind::operation, op, left, right, right});
  }
  int select(int test, int if_true, int if_false) {
    return emit({Instruction::Kind::select, {}, test, if_true, if_false});
  }

  int chain(const Syntax& node) {
    int left = cell_of(node.operands[0]);
    int all = 0;
    for (size_t i = 0; i < node.operators.size(); ++i) {
      const int right = cell_of(node.operands[i + 1]);
      const int holds = operation(node.operators[i], left, right);
      all = i == 0 ? holds : select(all, holds, all);
      left = right;
    }
    return all;
  }

  int logic(const Syntax& node) {
    int value = cell_of(node.operands[0]);
    for (size_t i = 1; i < node.operands.size(); ++i) {
      const int next = cell_of(node.operands[i]);
      value = node.kind == Syntax::Kind::conjunction ? select(value, next, value)
                                                     : select(value, value, next);
    }
    return value;
  }

  int extreme_of(const Syntax& call) {
    if ((call.name() != "min" && call.name() != "max") || call.operands.size() < 2)
      return new_cell(kUnknown);
    const Operator beats = call.name() == "min" ? Operator::less : Operator::greater;
    int best = cell_of(call.operands[0]);
    for (size_t i = 1; i < call.operands.size(); ++i) {
      const int next = cell_of(call.operands[i]);
      best = select(operation(beats, next, best), next, best);
    }
    return best;
  }

  Tape& tape_;
  const std::vector<std::string>& inputs_;
  const Json& constants_;
  std::vector<int> stage_of_;
};

Tape::Tape(const Syntax& syntax, const std::vector<std::string>& inputs, const Json& constants)
    : levels_(inputs.size() + 1) {
  result_ = Compiler(*this, inputs, constants).cell_of(syntax);
  run(levels_[0]);
}

double Tape::number(const Json& value) {
  return is_numeric(value) ? exact_or_unknown(real_of(value)) : kUnknown;
}

void Tape::run(const std::vector<Instruction>& steps) {
  double* cells = cells_.data();
  for (const Instruction& step : steps) {
    const double first = cells[step.first];
    if (step.kind == Instruction::Kind::operation) {
      cells[step.target] = exact_or_unknown(tape_step(step.op, first, cells[step.second]));
    } else {
      cells[step.target] = std::isnan(first) ? first : cells[first != 0 ? step.second : step.third];
    }
  }
}

}  // namespace dynotune::kernel_tuning
