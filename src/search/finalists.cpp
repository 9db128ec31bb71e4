#include "search/finalists.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"

namespace dynotune {
namespace {

// An energy sample takes most of a second, and is steadier than a short timing.
constexpr int kEnergyRounds = 5;
constexpr size_t kEnergyFinalists = 3;

/// Thrown out of a comparison that cannot go on, and caught by the one who started it.
struct BrokenOff : std::exception {};

class Final {
 public:
  Final(const StudyRecord& study, const Remeasure& remeasure, const FinalOptions& options)
      : study_(study),
        goal_(study.goal),
        remeasure_(remeasure),
        options_(options),
        trials_(study.trials) {
    for (Trial& trial : trials_) {
      if (!options.excluded.contains(trial.number)) continue;
      trial.status = TrialStatus::wrong;
      trial.cause = "it failed a later check";
    }
  }

  Verdict decide() {
    while (true) {
      const Trial best = require_winner(trials_, goal_, study_.problem.space);
      choose_entrants();
      if (is_stopped())
        log_info("With no time for a final comparison, the figures are the search's own.");
      if (is_stopped() || !is_comparable(best)) return {best, baseline()};
      try {
        const Comparison comparison = compare();
        if (std::optional<Verdict> verdict = judge(comparison)) return *verdict;
      } catch (const BrokenOff&) {
        continue;
      }
    }
  }

 private:
  const Objective& objective() const { return goal_.objectives.front(); }
  bool is_stopped() const { return options_.stop != nullptr && *options_.stop; }
  bool uses_energy() const { return goal_.uses("energy") || goal_.uses("power"); }
  Trial& numbered(int number) { return *std::ranges::find(trials_, number, &Trial::number); }

  /// Gains are ratios, which need positive values.
  bool is_comparable(const Trial& best) const { return best.measured(objective().name) > 0; }

  std::optional<Trial> baseline() {
    const Trial* recorded = default_trial(study_);
    if (recorded == nullptr || !goal_.is_measured(numbered(recorded->number))) return std::nullopt;
    return numbered(recorded->number);
  }

  std::vector<Trial> finalists() {
    const size_t count = std::min(options_.finalists, uses_energy() ? kEnergyFinalists : SIZE_MAX);
    std::vector<Trial> best = best_trials(trials_, goal_, std::max<size_t>(count, 1));
    if (!options_.rival || best.size() < 2) return best;
    const Trial& rival = numbered(*options_.rival);
    if (goal_.accepts(rival) && std::ranges::count(best, rival.number, &Trial::number) == 0)
      best.back() = rival;
    return best;
  }

  /// The default comes first, if it can be compared at all.
  void choose_entrants() {
    entrants_.clear();
    const std::optional<Trial> base = baseline();
    has_baseline_ = base && is_comparable(*base);
    if (has_baseline_) entrants_.push_back(&numbered(base->number));
    for (const Trial& trial : finalists()) {
      const bool is_default = has_baseline_ && trial.number == base->number;
      if (!is_default && is_comparable(trial)) entrants_.push_back(&numbered(trial.number));
    }
  }

  double sample(size_t entrant) {
    if (is_stopped()) throw BrokenOff();
    Trial& trial = *entrants_[entrant];
    Outcome outcome = remeasure_(trial);
    if (is_stopped()) throw BrokenOff();
    const double value =
        outcome.measurements.emplace(objective().name, trial.measurements.at(objective().name))
            .first->second;
    if (outcome.ok() && !(value > 0 && std::isfinite(value))) {
      outcome = Outcome::failure(TrialStatus::run_failed, "no positive " + objective().name);
    }
    if (!outcome.ok()) {
      log_warning("trial {} failed when measured again: {}", trial.number, outcome.cause);
      trial.status = outcome.status;
      trial.cause = outcome.cause;
      throw BrokenOff();
    }
    samples_[entrant].push_back(std::move(outcome));
    return value;
  }

  Comparison compare() {
    samples_.assign(entrants_.size(), {});
    ComparisonOptions options{.seconds = options_.seconds,
                              .maximize = objective().maximize,
                              .min_gain = options_.min_gain,
                              .seed = options_.seed,
                              .most_seconds = options_.most_seconds - watch_.seconds()};
    if (uses_energy()) options.min_rounds = kEnergyRounds;
    return compare_interleaved(
        entrants_.size(), [this](size_t entrant) { return sample(entrant); }, options);
  }

  void take_medians(size_t entrant) {
    std::map<std::string, std::vector<double>> values;
    std::map<std::string, std::pair<std::vector<double>, std::vector<double>>> extremes;
    for (const Outcome& outcome : samples_[entrant]) {
      for (const auto& [name, value] : outcome.measurements) {
        if (std::isfinite(value)) values[name].push_back(value);
      }
      for (const auto& [name, ends] : outcome.extremes) {
        extremes[name].first.push_back(ends.first);
        extremes[name].second.push_back(ends.second);
      }
    }
    Trial& trial = *entrants_[entrant];
    for (const auto& [name, all] : values) trial.measurements[name] = median(all);
    for (const auto& [name, ends] : extremes) {
      trial.extremes[name] = {median(ends.first), median(ends.second)};
    }
  }

  /// Nothing if the winner turns out to break a limit.
  std::optional<Verdict> judge(const Comparison& comparison) {
    for (size_t entrant = 0; entrant < entrants_.size(); ++entrant) take_medians(entrant);
    const Trial& winner =
        *entrants_[goal_.accepts(*entrants_[0]) ? comparison.winner : comparison.challenger];
    if (!goal_.accepts(winner)) {
      log_info("Trial {} breaks a limit when measured again.", winner.number);
      return std::nullopt;
    }
    Verdict verdict{winner, baseline()};
    if (has_baseline_ && entrants_.size() > 1) verdict.gain = comparison.gain;
    return verdict;
  }

  const StudyRecord& study_;
  const Goal& goal_;
  const Remeasure& remeasure_;
  const FinalOptions& options_;
  Stopwatch watch_;
  /// The study's, corrected by what the final finds.
  std::vector<Trial> trials_;
  std::vector<Trial*> entrants_;
  bool has_baseline_ = false;
  std::vector<std::vector<Outcome>> samples_;
};

}  // namespace

const Trial* default_trial(const StudyRecord& study) {
  const Problem& problem = study.problem;
  const Point point = problem.first_points.empty()
                          ? problem.space.default_point()
                          : problem.space.canonical(problem.first_points.front());
  const Trial* found = nullptr;
  for (const Trial& trial : study.trials) {
    if (trial.point != point) continue;
    found = &trial;
    if (!trial.may_pass()) break;
  }
  return found;
}

std::optional<Verdict> recorded_verdict(const StudyRecord& study) {
  const Json note = study.notes.value("winner", Json::object());
  const auto trial_in = [&](const Json& entry) {
    Trial trial = study.trials.at(entry.at("trial"));
    trial.measurements = entry.at("measurements").get<Measurements>();
    return trial;
  };
  try {
    const Json& gain = note.at("gain");
    Verdict verdict{trial_in(note)};
    verdict.baseline = trial_in(note.at("default"));
    verdict.gain = Estimate{gain.at(0), gain.at(1), gain.at(2)};
    return verdict;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

Verdict confirm_winner(Study& study, const Remeasure& remeasure, const FinalOptions& options) {
  Verdict verdict = Final(study.record(), remeasure, options).decide();
  Json note{{"trial", verdict.best.number}, {"measurements", verdict.best.measurements}};
  if (verdict.baseline) {
    note["default"] = {{"trial", verdict.baseline->number},
                       {"measurements", verdict.baseline->measurements}};
  }
  if (const auto& gain = verdict.gain) note["gain"] = {gain->value, gain->low, gain->high};
  study.note("winner", std::move(note));
  return verdict;
}

}  // namespace dynotune
