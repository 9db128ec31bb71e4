#include "kernel_tuning/space/walk.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr size_t kMaxRememberedCounts = 1 << 18;
/// An exact evaluation costs about this many steps on a tape.
constexpr int kExactTestSteps = 30;

/// Takes next the condition whose missing parameters have the fewest combinations.
std::vector<int> pruning_order(const std::vector<Parameter>& parameters, std::vector<int> left,
                               const std::vector<Expression>& conditions) {
  std::vector<int> order;
  while (!left.empty()) {
    std::vector<int> cheapest = left;
    double lowest = INFINITY;
    for (const Expression& condition : conditions) {
      std::vector<int> missing;
      double combinations = 1;
      for (const int member : left) {
        if (!condition.names().contains(parameters[member].name)) continue;
        missing.push_back(member);
        combinations *= parameters[member].values.size();
      }
      if (missing.empty() || combinations >= lowest) continue;
      lowest = combinations;
      cheapest = missing;
    }
    for (const int member : cheapest) {
      order.push_back(member);
      std::erase(left, member);
    }
  }
  return order;
}

}  // namespace

bool condition_holds(const Expression& condition, const Json& scope) {
  try {
    return is_true(condition.evaluate(scope));
  } catch (const UndefinedValue&) {
    return false;
  }
}

Walk::Walk(const std::vector<Parameter>& parameters, const std::vector<int>& members,
           const std::vector<Expression>& conditions, const Json& constants)
    : order_(pruning_order(parameters, members, conditions)),
      scope_(constants),
      choices_(members.size()) {
  for (const int member : order_) {
    Level& level = levels_.emplace_back(Level{.parameter = parameters[member]});
    for (const Json& value : level.parameter.values) level.numbers.push_back(Tape::number(value));
  }
  for (const Expression& condition : conditions) add_test(condition);
}

void Walk::add_test(const Expression& condition) {
  std::vector<int> depths;
  std::vector<std::string> inputs;
  for (size_t depth = 0; depth < levels_.size(); ++depth) {
    if (!condition.names().contains(levels_[depth].parameter.name)) continue;
    depths.push_back(depth);
    inputs.push_back(levels_[depth].parameter.name);
  }
  for (size_t input = 0; input < depths.size(); ++input) {
    const int depth = depths[input];
    auto& tests = depth == depths.back() ? levels_[depth].completed : levels_[depth].continued;
    tests.emplace_back(tests_.size(), input);
    for (int later = depth + 1; later <= depths.back(); ++later) {
      std::vector<int>& relevant = levels_[later].relevant;
      if (std::ranges::count(relevant, depth) == 0) relevant.push_back(depth);
    }
  }
  tests_.push_back({condition, Tape(condition.syntax(), inputs, scope_), depths});
}

inline bool Walk::choose(size_t depth, int choice) {
  const Level& level = levels_[depth];
  const double number = level.numbers[choice];
  choices_[depth] = choice;
  --steps_left_;
  for (const auto& [index, input] : level.completed) {
    Test& test = tests_[index];
    test.tape.set(input, number);
    const double result = test.tape.result();
    if (std::isnan(result) ? !holds_exactly(test) : result == 0) return false;
  }
  for (const auto& [index, input] : level.continued) tests_[index].tape.set(input, number);
  return true;
}

bool Walk::holds_exactly(const Test& test) {
  steps_left_ -= kExactTestSteps;
  for (const int depth : test.depths) {
    const Parameter& parameter = levels_[depth].parameter;
    scope_[parameter.name] = parameter.values[choices_[depth]];
  }
  return condition_holds(test.expression, scope_);
}

bool Walk::allows(const Point& point) {
  for (size_t depth = 0; depth < levels_.size(); ++depth) {
    if (!choose(depth, point[order_[depth]])) return false;
  }
  return true;
}

std::optional<std::vector<int>> Walk::list(size_t max_rows, std::int64_t max_steps) {
  steps_left_ = max_steps;
  std::vector<int> cells;
  list_from(0, max_rows * levels_.size(), cells);
  if (steps_left_ < 0) return std::nullopt;
  return cells;
}

void Walk::list_from(size_t depth, size_t max_cells, std::vector<int>& cells) {
  const int choices = levels_[depth].numbers.size();
  const bool last = depth + 1 == levels_.size();
  for (int choice = 0; choice < choices && steps_left_ >= 0; ++choice) {
    if (!choose(depth, choice)) continue;
    if (!last) {
      list_from(depth + 1, max_cells, cells);
    } else if (cells.size() < max_cells) {
      cells.insert(cells.end(), choices_.begin(), choices_.end());
    } else {
      steps_left_ = -1;
    }
  }
}

std::optional<__uint128_t> Walk::count(std::int64_t max_steps) {
  steps_left_ = max_steps;
  const __uint128_t total = count_from(0);
  for (Level& level : levels_) level.counts = {};
  if (steps_left_ < 0) return std::nullopt;
  return total;
}

__uint128_t Walk::count_from(size_t depth) {
  if (depth == levels_.size()) return 1;
  Level& level = levels_[depth];
  const bool recurs = level.relevant.size() < depth;
  std::string key;
  if (recurs) {
    for (const int earlier : level.relevant)
      key.append(reinterpret_cast<const char*>(&choices_[earlier]), sizeof(int));
    if (const auto known = level.counts.find(key); known != level.counts.end())
      return known->second;
  }
  __uint128_t total = 0;
  for (int choice = 0; choice < std::ssize(level.numbers) && steps_left_ >= 0; ++choice) {
    if (choose(depth, choice) && __builtin_add_overflow(total, count_from(depth + 1), &total))
      steps_left_ = -1;
  }
  if (recurs && level.counts.size() < kMaxRememberedCounts) level.counts.emplace(key, total);
  return total;
}

bool Walk::sample(Random& random, Point& point) {
  // Rejection is uniform. Where valid points are too rare for it, a search finds some.
  for (int attempt = 0; attempt < 100; ++attempt) {
    for (size_t depth = 0; depth < levels_.size(); ++depth)
      point[order_[depth]] = random_index(random, levels_[depth].numbers.size());
    if (allows(point)) return true;
  }
  for (double steps = 2000; steps < 2e7; steps *= 1.5) {
    steps_left_ = steps;
    if (!search_from(0, random)) continue;
    for (size_t depth = 0; depth < levels_.size(); ++depth) point[order_[depth]] = choices_[depth];
    return true;
  }
  return false;
}

bool Walk::search_from(size_t depth, Random& random) {
  if (depth == levels_.size()) return true;
  std::vector<int> untried(levels_[depth].numbers.size());
  std::iota(untried.begin(), untried.end(), 0);
  for (; !untried.empty() && steps_left_ >= 0; untried.pop_back()) {
    std::swap(untried[random_index(random, untried.size())], untried.back());
    if (choose(depth, untried.back()) && search_from(depth + 1, random)) return true;
  }
  return false;
}

}  // namespace dynotune::kernel_tuning
