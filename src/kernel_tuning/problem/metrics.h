#pragma once

#include "expression/field.h"
#include "search/goal.h"

namespace dynotune::kernel_tuning {

/// Measurements derived from others, from the parameters and from the constants: GFLOP/s.
class Metrics {
 public:
  /// `flags`, each `NAME=EXPRESSION`, add to `section` and override it. Throws InputError.
  Metrics(const Field& section, const std::vector<std::string>& flags);

  /// The formulas as written, by name.
  const Json& texts() const { return texts_; }
  /// What the goal reads, directly or through metrics.
  std::set<std::string> needed_by(const Goal& goal) const;
  /// Throws InputError for a name that is neither in `scope` nor a metric, and for a cycle.
  void require_names(Json scope) const;
  /// Adds each metric whose inputs are there and that has a value.
  void add_to(Measurements& measurements, Json scope) const;

 private:
  std::map<std::string, Expression> formulas_;
  Json texts_ = Json::object();
};

}  // namespace dynotune::kernel_tuning
