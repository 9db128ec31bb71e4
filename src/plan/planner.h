#pragma once

#include "plan/code_cache.h"
#include "plan/timing_cache.h"

namespace dynotune {

enum class Timing : std::uint8_t {
  measure,  ///< time the tactics that the cache lacks
  cached,   ///< use the timings that there are, and otherwise the likeliest tactic
};

/// Gives each region a tactic, compiles it, orders the steps and lays out the memory. It
/// times about `most_timed` candidates at most: the likeliest of each region.
Plan make_plan(const Program& program, Backend& backend, Choices& choices, CodeCache& code,
               TimingCache& timings, Timing timing, size_t most_timed = SIZE_MAX);

}  // namespace dynotune
