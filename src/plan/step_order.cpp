#include "plan/step_order.h"

#include <set>

namespace dynotune {

StepOrder::StepOrder(std::vector<Step>& steps, size_t buffer_count, bool parallel,
                     const Aliases& aliases)
    : ancestors_(steps.size()) {
  struct Uses {
    int writer = -1;
    std::vector<int> readers;
  };
  std::vector<Uses> uses(buffer_count);
  std::set<int, std::greater<>> unawaited;
  for (int number = 0; number < std::ssize(steps); ++number) {
    const int first = number / kSegment * kSegment;
    std::set<int, std::greater<>> needed;
    for (const auto& [buffer, written] : steps[number].arguments) {
      Uses& use = uses[buffer];
      for (const int part : written_parts(aliases, buffer)) needed.insert(uses[part].writer);
      if (written) {
        needed.insert(use.readers.begin(), use.readers.end());
        use = {.writer = number};
      } else {
        use.readers.push_back(number);
      }
    }
    if (!parallel) needed.insert(number - 1);
    if (first > 0) needed.insert(first);
    needed.erase(number);

    std::vector<int>& after = steps[number].after;
    after.clear();
    if (number == first) after.assign(unawaited.begin(), unawaited.end());
    for (const int earlier : needed) {
      if (earlier < first || precedes(earlier, number)) continue;
      after.push_back(earlier);
      ancestors_[number] |= ancestors_[earlier];
      ancestors_[number].set(earlier % kSegment);
    }
    for (const int earlier : after) unawaited.erase(earlier);
    unawaited.insert(number);
  }
}

}  // namespace dynotune
