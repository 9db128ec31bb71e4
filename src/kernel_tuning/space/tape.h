#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "expression/syntax.h"

namespace dynotune::kernel_tuning {

/// The fast path of an expression in nested loops: straight-line code on doubles, with each step
/// hoisted to the outermost loop that can hold it. Whatever doubles cannot do exactly (text, lists,
/// a division by zero, integers from 2^53) gives NaN, and the caller then asks the Expression.
class Tape {
 public:
  /// `inputs` are the variables, outermost loop first. Any other name is looked up in `constants`.
  Tape(const Syntax& syntax, const std::vector<std::string>& inputs, const Json& constants);

  /// What `set` takes for a value.
  static double number(const Json& value);

  /// After setting an input, set all later ones again before reading the result.
  void set(size_t input, double value) {
    cells_[input] = value;
    run(levels_[input + 1]);
  }
  double result() const { return cells_[result_]; }

 private:
  struct Instruction {
    enum class Kind : std::uint8_t { operation, select };
    Kind kind;
    Operator op;
    /// A selection gives `second` if `first` is not zero, else `third`.
    int first, second, third;
    int target;
  };
  class Compiler;

  void run(const std::vector<Instruction>& steps);

  std::vector<double> cells_;
  /// Level 0 reads no input; level i + 1 reads none after input i.
  std::vector<std::vector<Instruction>> levels_;
  int result_ = 0;
};

}  // namespace dynotune::kernel_tuning
