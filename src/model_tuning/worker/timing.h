#pragma once

#include <list>

#include "model_tuning/worker/builder.h"

namespace dynotune::model_tuning {

struct Speed {
  double latency = 0;  ///< the median, in milliseconds
  double latency_p99 = 0;
  double runs_per_second = 0;
};

/// Back to back for about `seconds`, after a warm-up.
Speed time_alone(Runner& runner, double seconds);

/// As callers see it: each runner on a thread of its own, waiting for every result.
Speed time_on_host(const std::vector<std::shared_ptr<Runner>>& runners, bool transfers,
                   double seconds);

/// A device's speed drifts by more than the gains that a search looks for. So a candidate is timed
/// in turns with an earlier one of a like speed, and gets that one's latency times their ratio.
class Yardsticks {
 public:
  /// Only runners with one `workload` are compared. With a `latency_to_beat` above 0, a clear
  /// loser is timed briefly.
  Speed time(const std::shared_ptr<Runner>& runner, const std::string& workload,
             double latency_to_beat);
  void clear() { by_workload_.clear(); }

 private:
  struct Yardstick {
    std::shared_ptr<Runner> runner;
    double latency;
  };

  /// The last one used comes first.
  std::map<std::string, std::list<Yardstick>> by_workload_;
};

}  // namespace dynotune::model_tuning
