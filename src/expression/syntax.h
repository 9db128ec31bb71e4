#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace dynotune {

inline constexpr size_t kMaxExpressionLength = 1'000'000;
/// Brackets, calls and prefix operators inside one another.
inline constexpr int kMaxExpressionNesting = 100;
/// Operators applied to one another's results, as in a long sum.
inline constexpr int kMaxExpressionHeight = 500;
inline constexpr size_t kMaxListLength = 1'000'000;
inline constexpr std::int64_t kMaxEvaluationSteps = 20'000'000;

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  less,
  at_most,
  greater,
  at_least,
  equal,
  unequal,
  in,
  not_in,
  index,
};

std::string_view spelling(Operator op);

struct Syntax {
  enum class Kind : std::uint8_t {
    literal,
    name,
    list,
    call,
    binary,
    /// `a < b <= c`: operators[i] stands between operands i and i + 1.
    comparison,
    negation,
    conjunction,
    disjunction,
    /// Operands: the value if true, the test, the value if false.
    conditional,
    /// Operands: the element, then `loop` and `filter` clauses.
    comprehension,
    loop,
    filter,
  };

  Kind kind = Kind::literal;
  /// A literal's value; the name of a variable, a function or a loop's variable.
  Json value;
  std::vector<Operator> operators;
  std::vector<Syntax> operands;
  int height = 1;

  const std::string& name() const { return value.get_ref<const std::string&>(); }
};

/// Throws InputError with the column and the cause.
Syntax parse_syntax(std::string_view text);

}  // namespace dynotune
