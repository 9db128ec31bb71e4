#include "kernel_tuning/problem/metrics.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

using Formulas = std::map<std::string, Expression>;

/// Visits each formula once `scope` has all that it reads. Returns those never visited.
template <class Visit>
Formulas visit_when_ready(Formulas waiting, const Json& scope, Visit visit) {
  const auto visit_if_ready = [&](const auto& formula) {
    for (const std::string& name : formula.second.names()) {
      if (!scope.contains(name)) return false;
    }
    visit(formula.first, formula.second);
    return true;
  };
  while (std::erase_if(waiting, visit_if_ready) > 0) {
  }
  return waiting;
}

}  // namespace

Metrics::Metrics(const Field& section, const std::vector<std::string>& flags) {
  for (const auto& [name, formula] : section.members()) {
    formulas_.insert_or_assign(name, formula.expression());
    texts_[name] = formula.json();
  }
  for (const std::string& flag : flags) {
    const size_t sign = flag.find('=');
    const std::string name(trimmed(flag.substr(0, sign)));
    if (sign == std::string::npos || name.empty())
      fail<InputError>("the metric '{}' is not NAME=EXPRESSION, such as 'GB/s=8e3/time'", flag);
    const std::string text = flag.substr(sign + 1);
    formulas_.insert_or_assign(name, Expression(text, fmt::format("the metric '{}'", name)));
    texts_[name] = text;
  }
}

std::set<std::string> Metrics::needed_by(const Goal& goal) const {
  std::set<std::string> needed;
  for (const Objective& objective : goal.objectives) needed.insert(objective.name);
  for (const Limit& limit : goal.limits) needed.insert(limit.name);
  for (size_t known = 0; std::exchange(known, needed.size()) < needed.size();) {
    for (const auto& [name, formula] : formulas_) {
      if (needed.contains(name)) needed.insert(formula.names().begin(), formula.names().end());
    }
  }
  return needed;
}

void Metrics::require_names(Json scope) const {
  const Formulas stuck = visit_when_ready(
      formulas_, scope, [&](const std::string& name, const Expression&) { scope[name] = 1; });
  for (const auto& [name, formula] : stuck) scope[name] = 1;
  for (const auto& [name, formula] : stuck) formula.require_names(scope);
  if (!stuck.empty()) stuck.begin()->second.reject("the metrics depend on each other in a circle");
}

void Metrics::add_to(Measurements& measurements, Json scope) const {
  for (const auto& [name, value] : measurements) scope.emplace(name, value);
  visit_when_ready(formulas_, scope, [&](const std::string& name, const Expression& formula) {
    try {
      scope[name] = measurements[name] = formula.real(scope);
    } catch (const UndefinedValue&) {
      measurements.erase(name);
    }
  });
}

}  // namespace dynotune::kernel_tuning
