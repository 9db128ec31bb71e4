#pragma once

#include "plan/planner.h"
#include "plan/tactic_choice.h"

namespace dynotune {

struct CustomChecking {
  Backend& backend;
  Choices& choices;
  CodeCache& code;
  TimingCache& timings;
  Timing timing;
};

/// Leaves each custom class only its reference and the configurations that are known to be right
/// on this device, with their times among the timings. A build that times nothing still checks
/// until one passes. With no device to run on, all stay: the route has then said to trust them.
void check_custom_kernels(const Program& program, std::vector<RegionClass>& classes,
                          const CustomChecking& with, std::vector<std::string>& remarks);

}  // namespace dynotune
