#pragma once

#include "plan/code_cache.h"
#include "plan/timing_cache.h"

namespace dynotune {

/// Regions with one signature, and their candidates.
struct RegionClass {
  const Region* region = nullptr;
  std::string signature;
  /// Positions in Program::regions. The first one's site names the class.
  std::vector<size_t> members;
  std::vector<Tactic> tactics;

  TimingKey timing_key(const Tactic& tactic) const;
};

/// The part of `route` that tactics are emitted and timed under, and that their timings are filed
/// under. Other knobs change all of a region's candidates alike, so they keep their defaults there,
/// and a route that sets one does not time everything again.
Route timing_conditions(const Route& route);

std::vector<RegionClass> classify_regions(const Program& program, Backend& backend,
                                          Choices& choices);

/// Checks and times the candidates that `timings` lacks, for each class that has a choice to make.
/// Where code.deadline() leaves a class untimed, it may reorder its tactics.
void time_tactics(const Program& program, std::vector<RegionClass>& classes, Backend& backend,
                  Choices& choices, CodeCache& code, TimingCache& timings, size_t most_timed);

/// For each member of `group`, its tactic: the route's, else the fastest, else the likeliest.
/// `timings` may be null.
std::vector<const Tactic*> choose_tactics(const Program& program, const RegionClass& group,
                                          Choices& choices, TimingCache* timings);

/// Whether the route pins one of `group`'s tactics for `member`.
bool is_pinned(const Program& program, const RegionClass& group, size_t member,
               const Choices& choices);
/// Whether the route decides every member's tactic, so that nothing needs timing.
bool is_pinned(const Program& program, const RegionClass& group, const Choices& choices);

}  // namespace dynotune
