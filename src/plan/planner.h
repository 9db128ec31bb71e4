#pragma once

#include "plan/code_cache.h"
#include "plan/timing_cache.h"

namespace dynotune {

/// Which candidates a build times.
struct Timing {
  enum Mode : std::uint8_t {
    measure,  ///< time the tactics that the cache lacks
    cached,   ///< use the timings that there are, and otherwise the likeliest tactic
  };

  Timing(Mode chosen, size_t most = SIZE_MAX) : mode(chosen), most_timed(most) {}

  Mode mode;
  /// About how many candidates at most: the likeliest of each region.
  size_t most_timed;
};

/// Gives each region a tactic, compiles it, orders the steps and lays out the memory.
Plan make_plan(const Program& program, Backend& backend, Choices& choices, CodeCache& code,
               TimingCache& timings, Timing timing);

}  // namespace dynotune
