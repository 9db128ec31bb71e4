#pragma once

#include "base/json.h"
#include "route/choices.h"

namespace dynotune::model_tuning {

/// A place in the model that has steps of its own.
struct Site {
  std::string name;
  /// Equal for sites with the same operation and shapes.
  std::string kind;
  /// On its own; 0 if it was not timed.
  double milliseconds = 0;
  /// The sites that are fused into it, and have a knob but no step of their own.
  std::vector<std::string> fused;
};

/// What the first builds showed of a model. A study keeps it, so that it resumes in one space.
struct Survey {
  /// The values of each knob that applies, by KnobKey::text().
  std::map<std::string, std::vector<std::string>> knobs;
  /// In the order that they run, in the last build.
  std::vector<Site> sites;
  /// How many tactics the last build chose from.
  int tactics = 0;
  /// What the builds took, which counts against the budget.
  double seconds = 0;
  /// For lack of time.
  bool has_untimed_tactics = false;
  bool lacks_fp16 = false;

  void add(const Survey& later);
  bool offers(const std::string& knob, const std::string& value) const;
};

/// Identical layers, whose tactic is swapped together.
struct TacticGroup {
  std::string site;  ///< the first
  /// Of the time of all timed steps.
  double share = 0;
  /// Each tactic's time over the fastest's, from the second on.
  std::vector<double> slowdowns;
};

std::vector<TacticGroup> tactic_groups(const Decisions& decisions);

Json survey_to_json(const Survey& survey);
Survey survey_from_json(const Json& json);
Json groups_to_json(const std::vector<TacticGroup>& groups);
std::vector<TacticGroup> groups_from_json(const Json& json);

}  // namespace dynotune::model_tuning
