#include "plan/custom_checks.h"

#include <algorithm>

#include "base/card_lock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "plan/candidates.h"
#include "plan/custom_bench.h"

namespace dynotune {
namespace {

class CustomChecker {
 public:
  CustomChecker(RegionClass& group, const CustomChecking& with)
      : group_(group), with_(with), conditions_(timing_conditions(with.choices.route())) {}

  /// `wants_all` tries every configuration. Otherwise it tries those that the route names, and
  /// others only while none has passed.
  void run(bool wants_all) {
    std::vector<const Tactic*> untried;
    for (const Tactic& tactic : configurations()) {
      if (with_.timings.lacks(group_.timing_key(tactic))) untried.push_back(&tactic);
    }
    const auto others =
        std::ranges::stable_partition(untried, [&](const Tactic* each) { return is_named(*each); });
    try_batch({untried.begin(), others.begin()});
    for (auto next = others.begin(); next != untried.end();) {
      const bool times = wants_all && with_.code.deadline().allows_timing();
      if (!times && has_passed()) {
        with_.code.deadline().has_cut_timing |= wants_all;
        break;
      }
      const auto count =
          std::min<std::ptrdiff_t>(times ? 4 * available_cores() : 1, untried.end() - next);
      try_batch({next, next + count});
      next += count;
    }
  }

  /// Drops every configuration that has not passed, and says so if one failed.
  void conclude(const std::string& site, std::vector<std::string>& remarks) {
    std::vector<std::string> failures;
    for (const Tactic& tactic : configurations()) {
      const auto timing = with_.timings.find(group_.timing_key(tactic));
      if (timing && !timing->failure.empty())
        failures.push_back(fmt::format("{}: {:.1000}", tactic.name, timing->failure));
    }
    const size_t offered = configurations().size();
    const bool has_kernel = has_passed();
    std::erase_if(group_.tactics,
                  [&](const Tactic& tactic) { return !tactic.last_resort && !passed(tactic); });
    if (failures.empty()) return;
    remarks.push_back(fmt::format("{} ({}) {}: {} of its {} configurations failed, such as {}",
                                  site, group_.region->summary(),
                                  has_kernel ? "has fewer tactics" : "runs as its reference",
                                  failures.size(), offered, failures[0]));
    if (!has_kernel || has_new_failure_) log_warning("{}", remarks.back());
  }

 private:
  std::span<const Tactic> configurations() const {
    return std::span(group_.tactics).first(group_.tactics.size() - 1);
  }

  bool is_named(const Tactic& tactic) const {
    return std::ranges::any_of(with_.choices.route().settings(),
                               [&](const auto& setting) { return setting.second == tactic.name; });
  }

  bool passed(const Tactic& tactic) const {
    const auto timing = with_.timings.find(group_.timing_key(tactic));
    return timing && timing->failure.empty();
  }

  bool has_passed() const {
    return std::ranges::any_of(configurations(), [&](const Tactic& each) { return passed(each); });
  }

  void try_batch(const std::vector<const Tactic*>& tactics) {
    if (tactics.empty()) return;
    std::vector<BuiltTactic> candidates;
    if (!bench_) candidates.push_back({&group_, &group_.tactics.back()});
    for (const Tactic* tactic : tactics) candidates.push_back({&group_, tactic});
    const auto code = build_candidates(candidates, with_.backend, conditions_, with_.code);

    const ThreadsTurn turn(with_.backend.device().uuid);
    for (const BuiltTactic& candidate : candidates) {
      if (bench_) {
        judge(candidate, code);
      } else if (candidate.failure.empty()) {
        bench_ = std::make_unique<CustomBench>(with_.backend, conditions_.route(), *group_.region,
                                               candidate.fragment, code);
      } else {
        fail("the reference of {} cannot be built: {}", group_.region->summary(),
             candidate.failure);
      }
    }
    with_.timings.save();
  }

  void judge(const BuiltTactic& candidate, const CustomBench::Code& code) {
    const TimingKey key = group_.timing_key(*candidate.tactic);
    TacticTiming timing{.failure = candidate.failure};
    bool may_pass = candidate.has_setback();
    try {
      if (timing.failure.empty()) timing.failure = bench_->fault_of(candidate.fragment, code);
      if (timing.failure.empty()) timing.milliseconds = bench_->time();
    } catch (const OutOfDeviceMemory&) {
      throw;
    } catch (const Error& error) {
      timing.failure = error.what();
      may_pass = true;
      require_working(key, timing);
    }
    may_pass ? with_.timings.note_setback(key, timing.failure) : with_.timings.record(key, timing);
    has_new_failure_ |= !timing.failure.empty();
    log_debug("{}, {}: {}", group_.region->summary(), key.tactic,
              timing.failure.empty() ? fmt::format("{:.2f} us", timing.milliseconds * 1e3)
                                     : timing.failure);
  }

  /// A kernel that brings the device down would do so in every build, so that is kept.
  void require_working(const TimingKey& key, const TacticTiming& timing) {
    try {
      bench_->require_working();
    } catch (const Error&) {
      with_.timings.record(key, timing);
      with_.timings.save();
      fail("tactic {} for {} faulted, and the next build will leave it out: {}", key.tactic,
           group_.region->summary(), timing.failure);
    }
  }

  RegionClass& group_;
  const CustomChecking& with_;
  Choices conditions_;
  std::unique_ptr<CustomBench> bench_;
  bool has_new_failure_ = false;
};

}  // namespace

void check_custom_kernels(const Program& program, std::vector<RegionClass>& classes,
                          const CustomChecking& with, std::vector<std::string>& remarks) {
  for (RegionClass& group : classes) {
    if (!group.region->custom || !with.backend.device().can_run) continue;
    with.timings.reload();
    CustomChecker checker(group, with);
    checker.run(with.timing.mode == Timing::measure && build_effort(with.choices) > 0 &&
                !is_pinned(program, group, with.choices));
    checker.conclude(program.regions[group.members[0]].site, remarks);
  }
}

}  // namespace dynotune
