#pragma once

#include <unordered_map>

#include "expression/expression.h"
#include "kernel_tuning/space/tape.h"
#include "search/space.h"

namespace dynotune::kernel_tuning {

/// A depth-first walk over some parameters, which tests each condition as soon as it has its
/// values. Results are value indices in the order of `order()`.
class Walk {
 public:
  /// The conditions read only `members` of `parameters`, and `constants`.
  Walk(const std::vector<Parameter>& parameters, const std::vector<int>& members,
       const std::vector<Expression>& conditions, const Json& constants);

  /// The members, arranged so that conditions apply early.
  const std::vector<int>& order() const { return order_; }

  /// `point` has a place for every parameter.
  bool allows(const Point& point);
  /// Row after row; nothing if there are more than `max_rows`, or it takes over `max_steps`.
  std::optional<std::vector<int>> list(size_t max_rows, std::int64_t max_steps);
  std::optional<__uint128_t> count(std::int64_t max_steps);
  /// Sets the members' places in `point`; false if many attempts found nothing.
  bool sample(Random& random, Point& point);

 private:
  struct Test {
    Expression expression;
    Tape tape;
    /// The depths of its parameters, rising.
    std::vector<int> depths;
  };
  struct Level {
    Parameter parameter;
    std::vector<double> numbers;
    /// The tests that read this parameter, with its place among their inputs.
    std::vector<std::pair<int, int>> completed, continued;
    /// The earlier depths that matter from here on. Equal choices there give equal counts.
    std::vector<int> relevant;
    std::unordered_map<std::string, __uint128_t> counts;
  };

  void add_test(const Expression& condition);
  bool choose(size_t depth, int choice);
  bool holds_exactly(const Test& test);
  void list_from(size_t depth, size_t max_cells, std::vector<int>& cells);
  __uint128_t count_from(size_t depth);
  bool search_from(size_t depth, Random& random);

  std::vector<int> order_;
  std::vector<Level> levels_;
  std::vector<Test> tests_;
  Json scope_;
  std::vector<int> choices_;
  /// Negative once a walk has given up.
  std::int64_t steps_left_ = 0;
};

/// A condition that divides by zero does not hold.
bool condition_holds(const Expression& condition, const Json& scope);

}  // namespace dynotune::kernel_tuning
