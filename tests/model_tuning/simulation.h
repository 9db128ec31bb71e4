#pragma once

#include <set>

#include "model_tuning/strategy/earlier_gains.h"
#include "model_tuning/survey.h"
#include "search/search.h"

namespace dynotune::model_tuning {

/// A transformer as formulas: 12 layers of 4 products, whose errors add in their squares. Site
/// "3.1" is the second product of the fourth layer.
class SimulatedModel : public Evaluator {
 public:
  explicit SimulatedModel(bool has_int8 = false);

  /// Sites that give NaN in fp16.
  std::set<std::string> overflowing;
  /// Kinds of site that lose in int8.
  std::set<std::string> slow_to_convert;
  /// Multiplies one site's error.
  std::map<std::string, double> touchiness;
  /// What a setting multiplies the latency by, such as {"-tactic:alike@0.1=2nd", 0.9}.
  std::map<std::string, double> effects;

  EarlierGains earlier;

  /// Lets the search set `knob`, at every site if it is one for sites.
  void offer(const std::string& knob);

  Outcome evaluate(const TrialRequest& request) override;

  /// Runs the guided search.
  void search(Study& study, size_t trials, double error_bound);
  Problem problem() const;
  const Survey& survey() const { return survey_; }

 private:
  Survey survey_;
  Space space_;
};

}  // namespace dynotune::model_tuning
