#include "expression/expression.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "base/error.h"
#include "expression/functions.h"
#include "expression/operators.h"

namespace dynotune {
namespace {

class Evaluation {
 public:
  explicit Evaluation(const Json& scope) : scope_(scope) {}

  Json value_of(const Syntax& node) {
    Json value = compute(node);
    // Charging for size bounds memory as well as time.
    steps_ += weight_of(value);
    if (steps_ > kMaxEvaluationSteps)
      fail<InputError>("the expression takes more than {} steps", kMaxEvaluationSteps);
    return value;
  }

 private:
  using Kind = Syntax::Kind;

  Json compute(const Syntax& node) {
    const std::vector<Syntax>& operands = node.operands;
    switch (node.kind) {
      case Kind::literal:
        return node.value;
      case Kind::name:
        return look_up(node.name());
      case Kind::list:
        return values_of(operands);
      case Kind::call:
        return call_function(node.name(), values_of(operands));
      case Kind::binary: {
        const Json left = value_of(operands[0]);
        return apply(node.operators[0], left, value_of(operands[1]));
      }
      case Kind::comparison:
        return all_compare(node);
      case Kind::negation:
        return !is_true(value_of(operands[0]));
      case Kind::conjunction:
        return first_that_is(false, operands);
      case Kind::disjunction:
        return first_that_is(true, operands);
      case Kind::conditional:
        return value_of(operands[is_true(value_of(operands[1])) ? 0 : 2]);
      default: {
        Json items = Json::array();
        collect(operands[0], std::span(operands).subspan(1), items);
        return items;
      }
    }
  }

  const Json& look_up(const std::string& name) const {
    for (const auto& [variable, value] : std::views::reverse(loop_variables_)) {
      if (*variable == name) return *value;
    }
    if (!scope_.contains(name)) fail<InputError>("unknown name '{:.60}'", name);
    return scope_[name];
  }

  Json values_of(const std::vector<Syntax>& operands) {
    Json values = Json::array();
    for (const Syntax& operand : operands) values.push_back(value_of(operand));
    return values;
  }

  bool all_compare(const Syntax& node) {
    Json left = value_of(node.operands[0]);
    for (size_t i = 0; i < node.operators.size(); ++i) {
      Json right = value_of(node.operands[i + 1]);
      if (!is_true(apply(node.operators[i], left, right))) return false;
      left = std::move(right);
    }
    return true;
  }

  /// The last operand if none is.
  Json first_that_is(bool truth, const std::vector<Syntax>& operands) {
    Json value;
    for (const Syntax& operand : operands) {
      value = value_of(operand);
      if (is_true(value) == truth) break;
    }
    return value;
  }

  void collect(const Syntax& element, std::span<const Syntax> clauses, Json& items) {
    if (clauses.empty()) {
      if (items.size() == kMaxListLength)
        fail<InputError>("a list would have more than {} elements", kMaxListLength);
      items.push_back(value_of(element));
      return;
    }
    const Json subject = value_of(clauses[0].operands[0]);
    if (clauses[0].kind == Kind::filter) {
      if (is_true(subject)) collect(element, clauses.subspan(1), items);
      return;
    }
    for (const Json& item : list_of(subject)) {
      loop_variables_.emplace_back(&clauses[0].name(), &item);
      collect(element, clauses.subspan(1), items);
      loop_variables_.pop_back();
    }
  }

  const Json& scope_;
  std::vector<std::pair<const std::string*, const Json*>> loop_variables_;
  std::int64_t steps_ = 0;
};

void add_free_names(const Syntax& node, std::vector<std::string>& bound,
                    std::set<std::string>& names) {
  if (node.kind == Syntax::Kind::name && std::ranges::count(bound, node.name()) == 0)
    names.insert(node.name());
  if (node.kind != Syntax::Kind::comprehension) {
    for (const Syntax& operand : node.operands) add_free_names(operand, bound, names);
    return;
  }
  const size_t outer = bound.size();
  for (const Syntax& clause : std::span(node.operands).subspan(1)) {
    add_free_names(clause, bound, names);
    if (clause.kind == Syntax::Kind::loop) bound.push_back(clause.name());
  }
  add_free_names(node.operands[0], bound, names);
  bound.resize(outer);
}

std::shared_ptr<const Syntax> parse_at(std::string_view text, const std::string& origin) {
  try {
    return std::make_shared<Syntax>(parse_syntax(text));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", origin, error.what());
  }
}

}  // namespace

Expression::Expression(std::string_view text, const std::string& origin)
    : Expression(parse_at(text, origin), origin) {}

Expression::Expression(std::shared_ptr<const Syntax> root, std::string origin)
    : root_(std::move(root)), origin_(std::move(origin)) {
  std::vector<std::string> bound;
  add_free_names(*root_, bound, names_);
}

Expression Expression::constant(Json value, std::string origin) {
  return {std::make_shared<Syntax>(Syntax{.value = std::move(value)}), std::move(origin)};
}

void Expression::require_names(const Json& scope) const {
  for (const std::string& name : names_) {
    if (scope.contains(name)) continue;
    reject(fmt::format("unknown name '{:.60}'; the names here are: {}", name,
                       fmt::join(std::views::keys(scope.get_ref<const Json::object_t&>()), ", ")));
  }
}

std::vector<Expression> Expression::conjuncts() const {
  if (root_->kind != Syntax::Kind::conjunction) return {*this};
  std::vector<Expression> parts;
  for (const Syntax& operand : root_->operands) {
    for (Expression& part : Expression({root_, &operand}, origin_).conjuncts())
      parts.push_back(std::move(part));
  }
  return parts;
}

Json Expression::evaluate(const Json& scope) const {
  try {
    return Evaluation(scope).value_of(*root_);
  } catch (const UndefinedValue& error) {
    fail<UndefinedValue>("{}: {}", origin_, error.what());
  } catch (const InputError& error) {
    reject(error.what());
  }
}

double Expression::real(const Json& scope) const {
  const Json value = evaluate(scope);
  if (!is_numeric(value)) reject(fmt::format("{:.40} is not a number", to_text(value)));
  return real_of(value);
}

std::int64_t Expression::count(const Json& scope) const {
  const double value = real(scope);
  if (!(value >= 0 && value < 0x1p53)) reject(fmt::format("{} is not a usable size", value));
  return static_cast<std::int64_t>(value);
}

void Expression::reject(std::string_view cause) const {
  fail<InputError>("{}: {}", origin_, cause);
}

}  // namespace dynotune
