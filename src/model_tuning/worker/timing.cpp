#include "model_tuning/worker/timing.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <optional>

#include "base/stopwatch.h"
#include "measure/statistics.h"

namespace dynotune::model_tuning {
namespace {

constexpr double kTurnMilliseconds = 6;
constexpr int kMostRunsAtOnce = 500;
constexpr double kYardstickSeconds = 0.1;
constexpr size_t kMostYardsticks = 2;
/// Beyond this ratio drift cannot change the order of two candidates.
constexpr double kClearRatio = 1.3;
/// All within this ratio of a yardstick are timed by it. Under a power limit, two that were each
/// timed alone have had different clocks, and their scales can be a tenth apart.
constexpr double kReachRatio = 2;
/// One that gains this much is a closer yardstick for its own variants. Smaller gains may be luck,
/// which would add up along a chain of yardsticks.
constexpr double kSuccessorRatio = 1.1;
/// Clocks and heat explain no more. Beyond it, other work has disturbed the yardstick, now or when
/// it was first timed, and its ratio would give a latency that nothing ever ran at.
constexpr double kLargestDrift = 1.4;

double ratio_between(double first, double second) {
  return std::max(first / second, second / first);
}

int runs_in(double milliseconds, double latency) {
  return static_cast<int>(
      std::clamp<double>(milliseconds / std::max(latency, 1e-6), 1, kMostRunsAtOnce));
}

/// Returns a rough latency. The first run may have a graph to capture and caches to fill,
/// which a long run hides.
double warm_up(Runner& runner) {
  const double first = runner.time(1)[0];
  if (first > kYardstickSeconds * 1e3) return first;
  return median(runner.time(runs_in(kTurnMilliseconds, first)));
}

Speed summarize(const std::vector<double>& milliseconds, double correction = 1) {
  const double latency = median(milliseconds) * correction;
  return {latency, percentile(milliseconds, 99) * correction, 1e3 / latency};
}

void append(std::vector<double>& all, const std::vector<double>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// Each turn of `runner` lies between two of the yardstick's, which cancels a steady drift.
/// Nothing if the yardstick is too far from what it was.
std::optional<Speed> time_in_turns(Runner& runner, Runner& yardstick, double yardstick_latency,
                                   int runs, double latency_to_beat) {
  StopRule rule{.min_samples = 6, .max_seconds = 0.2, .precision = 0.001, .loser_margin = 1.02};
  if (latency_to_beat > 0) rule.best_so_far = latency_to_beat;
  std::vector<double> all;
  std::vector<double> estimates;
  double before = median(yardstick.time(runs));
  for (const Stopwatch watch; !rule.is_met(estimates, watch.seconds());) {
    const std::vector<double> own = runner.time(runs);
    const double after = median(yardstick.time(runs));
    estimates.push_back(yardstick_latency * median(own) * 2 /
                        (std::exchange(before, after) + after));
    append(all, own);
  }
  const double correction = trimmed_mean(estimates).value / median(all);
  // If the best so far was timed under a disturbance, a loser's own time would pass for a gain.
  const bool would_pass_for_best =
      median(all) < latency_to_beat && median(all) * correction >= latency_to_beat;
  if (ratio_between(correction, 1) > kLargestDrift && !would_pass_for_best) return std::nullopt;
  return summarize(all, correction);
}

}  // namespace

Speed time_alone(Runner& runner, double seconds) {
  const int runs = runs_in(seconds * 1e3 / 4, warm_up(runner));
  std::vector<double> all;
  for (const Stopwatch watch; all.empty() || watch.seconds() < seconds;)
    append(all, runner.time(runs));
  return summarize(all);
}

Speed time_on_host(const std::vector<std::shared_ptr<Runner>>& runners, bool transfers,
                   double seconds) {
  int runs = 1;
  for (const auto& runner : runners) {
    runs = runs_in(seconds * 1e3 / 20, runner->time_on_host(2, transfers).back());
  }
  const Stopwatch watch;
  const auto keep_running = [&](Runner* runner) {
    std::vector<double> milliseconds;
    while (milliseconds.size() < 3 || watch.seconds() < seconds) {
      append(milliseconds, runner->time_on_host(runs, transfers));
    }
    return milliseconds;
  };
  std::vector<std::future<std::vector<double>>> threads;
  threads.reserve(runners.size());
  for (const auto& runner : runners) {
    threads.push_back(std::async(std::launch::async, keep_running, runner.get()));
  }
  std::vector<double> all;
  double runs_per_second = 0;
  for (auto& thread : threads) {
    const std::vector<double> own = thread.get();
    runs_per_second += 1e3 / mean(own);
    append(all, own);
  }
  Speed timing = summarize(all);
  timing.runs_per_second = runs_per_second;
  return timing;
}

Speed Yardsticks::time(const std::shared_ptr<Runner>& runner, const std::string& workload,
                       double latency_to_beat) {
  std::list<Yardstick>& known = by_workload_[workload];
  const double rough = warm_up(*runner);
  const bool is_loser = latency_to_beat > 0 && rough > kClearRatio * latency_to_beat;
  // A rival of the best is timed as the best was.
  const bool is_rival = latency_to_beat > 0 && ratio_between(rough, latency_to_beat) < kReachRatio;
  const auto nearest = std::ranges::min_element(known, {}, [&](const Yardstick& each) {
    return ratio_between(is_rival ? latency_to_beat : rough, each.latency);
  });

  std::optional<Speed> timing;
  bool becomes_yardstick = !is_loser;
  if (nearest != known.end() && ratio_between(rough, nearest->latency) <= kReachRatio) {
    known.splice(known.begin(), known, nearest);
    timing = time_in_turns(*runner, *nearest->runner, nearest->latency,
                           runs_in(kTurnMilliseconds, rough), latency_to_beat);
    if (timing) {
      becomes_yardstick &= timing->latency * kSuccessorRatio < nearest->latency;
    } else {
      known.erase(nearest);
    }
  }
  if (!timing) timing = time_alone(*runner, is_loser ? kYardstickSeconds / 5 : kYardstickSeconds);
  if (becomes_yardstick) known.push_front({runner, timing->latency});
  if (known.size() > kMostYardsticks) known.pop_back();
  return *timing;
}

}  // namespace dynotune::model_tuning
