#include <algorithm>
#include <ranges>

#include "base/card_lock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "plan/hurried_build.h"
#include "plan/tactic_bench.h"

namespace dynotune {
namespace {

/// The candidates to run, led by the one that the others are checked against; or none.
std::vector<const Tactic*> untimed_tactics(const RegionClass& group, TimingCache& timings,
                                           size_t likeliest) {
  if (group.tactics.size() < 2) return {};
  std::vector<const Tactic*> tactics{&group.tactics.back()};
  bool any_missing = false;
  for (const Tactic& tactic : group.tactics | std::views::take(likeliest)) {
    if (tactic.last_resort || !timings.lacks(group.timing_key(tactic))) continue;
    any_missing = true;
    if (&tactic != tactics[0]) tactics.push_back(&tactic);
  }
  return any_missing ? tactics : std::vector<const Tactic*>{};
}

class ClassTimer {
 public:
  ClassTimer(Backend& backend, const Route& conditions, TimingCache& timings,
             const std::map<std::string, SharedBytes>& code)
      : bench_(backend, conditions), timings_(timings), code_(code) {}

  /// A failure to run `candidate` becomes its own, as one to build it is.
  void measure(BuiltTactic& candidate) {
    const RegionClass& group = *candidate.group;
    const TimingKey key = group.timing_key(*candidate.tactic);
    if (is_reference(candidate)) {
      if (!candidate.failure.empty())
        fail("{} cannot be built: {}", group.region->summary(), candidate.failure);
      bench_.set_region(*group.region);
      expected_ = bench_.run(candidate.fragment, code_);
      best_ = INFINITY;
      if (candidate.tactic->last_resort || !timings_.lacks(key)) return;
    }
    TacticTiming timing{.failure = candidate.failure};
    if (candidate.failure.empty()) {
      timing = attempt(candidate, !is_reference(candidate));
      if (candidate.has_setback()) timing = attempt(candidate, true);
    }
    if (candidate.has_setback()) {
      timings_.note_setback(key, timing.failure);
    } else {
      timings_.record(key, timing);
    }
    log_debug("{}, {}: {}", group.region->summary(), candidate.tactic->name,
              timing.failure.empty() ? fmt::format("{:.2f} us", timing.milliseconds * 1e3)
                                     : timing.failure);
  }

 private:
  static bool is_reference(const BuiltTactic& candidate) {
    return candidate.tactic == &candidate.group->tactics.back();
  }

  TacticTiming attempt(BuiltTactic& candidate, bool runs_first) {
    candidate.failure.clear();
    try {
      if (runs_first) {
        std::string wrong = bench_.disagreement(bench_.run(candidate.fragment, code_), expected_);
        if (!wrong.empty()) return {.failure = std::move(wrong)};
      }
      const double milliseconds = bench_.time(best_);
      best_ = std::min(best_, milliseconds);
      return {milliseconds};
    } catch (const OutOfDeviceMemory&) {
      timings_.save();
      throw;
    } catch (const TacticUnsuited& refusal) {
      candidate.failure = refusal.what();
      candidate.is_unsuited = true;
    } catch (const Error& error) {
      candidate.failure = error.what();
      require_working(candidate);
    }
    return {.failure = candidate.failure};
  }

  /// A kernel that brings the device down would do so in every build, so that is kept.
  void require_working(const BuiltTactic& candidate) {
    try {
      bench_.require_working();
    } catch (const Error&) {
      timings_.record(candidate.group->timing_key(*candidate.tactic),
                      {.failure = candidate.failure});
      timings_.save();
      fail("tactic {} for {} faulted, and the next build will leave it out: {}",
           candidate.tactic->name, candidate.group->region->summary(), candidate.failure);
    }
  }

  TacticBench bench_;
  TimingCache& timings_;
  const std::map<std::string, SharedBytes>& code_;
  std::vector<double> expected_;
  double best_ = INFINITY;
};

std::vector<BuiltTactic> untimed_candidates(const Program& program,
                                            const std::vector<RegionClass>& classes,
                                            const Choices& choices, TimingCache& timings,
                                            size_t most_timed) {
  const auto has_choice = [](const RegionClass& each) { return each.tactics.size() > 1; };
  const size_t choosing = std::max<size_t>(std::ranges::count_if(classes, has_choice), 1);
  const size_t likeliest = std::clamp<size_t>(most_timed / choosing, 2, INT32_MAX);
  std::vector<BuiltTactic> candidates;
  for (const RegionClass& group : classes) {
    if (is_pinned(program, group, choices)) continue;
    for (const Tactic* tactic : untimed_tactics(group, timings, likeliest))
      candidates.push_back({&group, tactic});
  }
  return candidates;
}

/// Returns how many it reached before the deadline.
size_t time_candidates(std::vector<BuiltTactic>& candidates, Backend& backend, Choices& conditions,
                       CodeCache& code, TimingCache& timings) {
  if (candidates.empty()) return 0;
  const Stopwatch watch;
  const auto compiled = build_candidates(candidates, backend, conditions, code);
  const double compiling = watch.seconds();

  const ThreadsTurn turn(backend.device().uuid);
  const Stopwatch timing;
  ClassTimer timer(backend, conditions.route(), timings, compiled);
  size_t done = 0;
  for (; done < candidates.size(); ++done) {
    // In a class that was timed in part, any timed tactic would beat the rest.
    const bool starts_class = done == 0 || candidates[done].group != candidates[done - 1].group;
    if (starts_class && !code.deadline().allows_timing()) break;
    timer.measure(candidates[done]);
  }
  timings.save();
  candidates.resize(done);
  report_setbacks(candidates);
  log_debug("{} tactics took {:.1f} s to compile and {:.1f} s to time", done, compiling,
            timing.seconds());
  return done;
}

}  // namespace

void time_tactics(const Program& program, std::vector<RegionClass>& classes, Backend& backend,
                  Choices& choices, CodeCache& code, TimingCache& timings, size_t most_timed) {
  if (untimed_candidates(program, classes, choices, timings, most_timed).empty()) return;
  timings.reload();
  std::vector<BuiltTactic> candidates =
      untimed_candidates(program, classes, choices, timings, most_timed);
  Choices conditions(timing_conditions(choices.route()));
  if (candidates.empty() || !std::isfinite(code.deadline().timing_seconds)) {
    time_candidates(candidates, backend, conditions, code, timings);
    return;
  }
  HurriedBuild hurry(classes, candidates, backend, choices.route(), code);
  size_t lacking = candidates.size();
  while (!candidates.empty() && code.deadline().allows_timing()) {
    std::vector<BuiltTactic> batch = hurry.take_affordable(candidates, conditions);
    lacking -= time_candidates(batch, backend, conditions, code, timings);
  }
  if (lacking == 0) return;
  code.deadline().has_cut_timing = true;
  hurry.prefer_libraries();
}

}  // namespace dynotune
