#pragma once

#include <bitset>

#include "plan/plan.h"

namespace dynotune {

/// Which steps surely end before which. To keep that linear in size, every kSegment-th step waits
/// for all before it, and all after it wait for it.
class StepOrder {
 public:
  /// Sets each step's `after` from the buffers that it touches, with no edge that others imply.
  /// The writers of a concatenation's parts do not wait for each other.
  /// Without `parallel`, each step waits for the one before.
  StepOrder(std::vector<Step>& steps, size_t buffer_count, bool parallel,
            const Aliases& aliases = {});

  bool precedes(int earlier, int later) const {
    if (earlier / kSegment != later / kSegment) return earlier < later;
    return ancestors_[later][earlier % kSegment];
  }

 private:
  static constexpr int kSegment = 1024;

  /// Within the step's own segment.
  std::vector<std::bitset<kSegment>> ancestors_;
};

}  // namespace dynotune
