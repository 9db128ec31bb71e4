#pragma once

#include "base/stopwatch.h"
#include "model_tuning/job.h"
#include "model_tuning/protocol.h"
#include "model_tuning/survey.h"
#include "workers/pool.h"

namespace dynotune::model_tuning {

/// The search's side of its workers: every request goes through here.
class Trials : public Evaluator {
 public:
  /// Starts the workers. The arguments outlive this, and `space` may be filled in later.
  Trials(const Job& job, const std::vector<Case>& cases, const Space& space, const Route& pinned);

  const Json& hardware() const { return pool_.hardware(); }
  std::string card();

  /// From now on, builds time tactics for this long at most. Not while a trial runs.
  void time_tactics_for(double seconds);
  /// Builds `route`, with a warning if that will take over `seconds`. Throws Error if it fails
  /// again and again.
  Survey survey(const Route& route, double seconds);
  /// The same, but it gives up instead.
  std::optional<Survey> survey_if_in_time(const Route& route, double seconds);
  /// Compiles `first` in a spare worker while the usual one compiles `second`. Their caches are on
  /// disk, and much of a build leaves cores idle. Faults are left for survey() to find.
  void compile_side_by_side(const Route& first, const Route& second);
  /// Takes over what a trial has timed inside the graph, so that every worker ranks alike.
  void learn_from(const Outcome& outcome);
  /// Evens out the cards, if there are several.
  void calibrate();

  int slots() const override { return pool_.slots(); }
  Outcome evaluate(const TrialRequest& request) override;

  Outcome time_again(const Trial& trial);
  /// Errors and scores over every sample, those held out too.
  const Outcome& check_all_samples(const Trial& trial);
  void save(const Trial& trial, const fs::path& path);

 private:
  Request request_at(const Point& point);
  Request request_to(Request::Action action, const Route& route) const;
  Request request_for(const Trial& trial, Request::Action action);
  double timing_seconds() const;
  Reply insist(const Request& request, const StopFlag* stop);

  const Job& job_;
  const std::vector<Case>& cases_;
  const Space& space_;
  const Route& pinned_;
  Stopwatch watch_;
  double timing_ends_ = INFINITY;
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, double>> graph_times_;
  std::set<std::string> stored_calibrations_;
  Scorer scorer_;
  WorkerPool pool_;
  std::map<std::string, Outcome> checked_plans_;
};

}  // namespace dynotune::model_tuning
