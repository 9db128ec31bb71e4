#include "model_tuning/finals.h"

#include <algorithm>

#include "base/log.h"
#include "model_tuning/measurements.h"
#include "model_tuning/plain_fp16.h"
#include "model_tuning/route_space.h"

namespace dynotune::model_tuning {
namespace {

/// The accepted trials that repeat an earlier one's work would only crowd out other finalists.
std::set<int> repeated_trials(const Study& study) {
  const Space& space = study.problem().space;
  std::vector<Trial> accepted = best_trials(study.trials(), study.goal(), study.trials().size());
  // Of equals, the default stays.
  std::ranges::stable_partition(
      accepted, [&](const Trial& trial) { return trial.point == space.default_point(); });
  std::set<std::string> seen;
  std::set<int> repeats;
  for (const Trial& trial : accepted) {
    const std::string work =
        value_text(trial.details["plan"]) + to_text(settings_of(space, trial.point));
    if (!seen.insert(work).second) repeats.insert(trial.number);
  }
  return repeats;
}

/// The best trials that fail on the held-out samples, with those that differ from them only in
/// tactics, as their error shows.
std::set<int> overfitted_trials(const Study& study, Trials& trials) {
  constexpr double kSameError = 0.05;
  std::set<int> failed;
  for (const Trial& best : best_trials(study.trials(), study.goal(), study.trials().size())) {
    if (failed.contains(best.number)) continue;
    const Outcome& outcome = trials.check_all_samples(best);
    if (is_accurate(study.goal(), outcome)) break;
    log_warning(
        "trial {} fails on samples that the search did not see ({}); --search-samples shows it "
        "more",
        best.number,
        outcome.ok() ? fmt::format("error {:.3g}", outcome.measurements.at("error"))
                     : outcome.cause);
    for (const Trial& trial : study.trials()) {
      if (std::abs(relative_error(trial) - relative_error(best)) <=
              kSameError * relative_error(best) &&
          trial.details["precision_by_site"] == best.details["precision_by_site"]) {
        failed.insert(trial.number);
      }
    }
    failed.insert(best.number);
  }
  return failed;
}

}  // namespace

Verdict run_finals(Study& study, Trials& trials, bool has_held_out, FinalOptions options) {
  if (has_held_out) {
    options.excluded = overfitted_trials(study, trials);
    study.note("failed_on_held_out", options.excluded);
  }
  options.excluded.merge(repeated_trials(study));
  options.rival = plain_fp16_to_time_again(study);
  const auto remeasure = [&](const Trial& trial) {
    Outcome outcome = has_held_out ? trials.check_all_samples(trial) : Outcome();
    if (!outcome.ok()) return outcome;
    Outcome timed = trials.time_again(trial);
    timed.measurements.merge(outcome.measurements);
    return timed;
  };
  return confirm_winner(study, remeasure, options);
}

}  // namespace dynotune::model_tuning
