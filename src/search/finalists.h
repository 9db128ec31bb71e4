#pragma once

#include <set>

#include "measure/comparison.h"
#include "search/stop.h"
#include "search/study.h"

namespace dynotune {

/// Takes one short, fresh sample of a trial, always on the same device. It need only measure what
/// is noisy: the trial's other measurements stand.
using Remeasure = std::function<Outcome(const Trial&)>;

struct FinalOptions {
  /// Besides the default.
  size_t finalists = 4;
  /// For the whole comparison. Slow samples stretch it: each candidate needs a few.
  double seconds = 2;
  std::uint64_t seed = 0;
  /// Once raised, the best trial wins as it was measured in the search.
  const StopFlag* stop = nullptr;
  /// Trials that must not win, such as those that failed on held-out samples.
  std::set<int> excluded;
  /// Slow samples get fewer rounds, to stay within this.
  double most_seconds = INFINITY;
  double min_gain = ComparisonOptions().min_gain;
  /// A trial that takes the last of several places whatever its rank, if it meets the limits.
  std::optional<int> rival;
};

/// The trials carry the medians of their fresh samples.
struct Verdict {
  Trial best;
  /// The default's trial, if it was measured.
  std::optional<Trial> baseline;
  /// How many times better than the default the strongest finalist is on the first objective, with
  /// a 95% interval. Nothing if the two were not compared side by side.
  std::optional<Estimate> gain;

  bool kept_default() const { return baseline && baseline->number == best.number; }
};

/// The trial of the problem's first point, else of the space's default, else null.
const Trial* default_trial(const StudyRecord& study);

/// Measures the best trials again, interleaved with the default, and notes the winner in the study.
/// A finalist that now fails or breaks a limit makes room for the next. A gain inside the noise is
/// no gain: the default then wins, if it meets the limits. Throws LimitsNotMet.
Verdict confirm_winner(Study& study, const Remeasure& remeasure, const FinalOptions& options = {});

/// The verdict of a final comparison that the study has noted and not withdrawn.
std::optional<Verdict> recorded_verdict(const StudyRecord& study);

}  // namespace dynotune
