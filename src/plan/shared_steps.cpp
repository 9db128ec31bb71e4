#include "plan/shared_steps.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace dynotune {

void share_equal_steps(Plan& plan, size_t first_own) {
  std::vector<int> writers(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const auto& [buffer, written] : step.arguments) writers[buffer] += written ? 1 : 0;
  }
  const auto is_shareable = [&](const Step& step) {
    return step.kind == kKernelStep && step.flops == 0 &&
           std::ranges::all_of(step.arguments, [&](const Argument& each) {
             return !each.written ||
                    (static_cast<size_t>(each.buffer) >= first_own && writers[each.buffer] == 1);
           });
  };

  std::vector<int> stands_for(plan.buffers.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  std::vector<int> versions(plan.buffers.size());
  std::map<std::string, std::vector<Argument>> made;
  // Whether an equal step came before, whose results then stand for this one's.
  const auto repeats = [&](const Step& step) {
    std::string work = step.code + step.parameters.dump();
    for (const auto& [buffer, written] : step.arguments)
      work += written ? " out" : fmt::format(" {}.{}", buffer, versions[buffer]);
    const auto [earlier, is_new] = made.try_emplace(work, step.arguments);
    for (size_t k = 0; k < step.arguments.size(); ++k)
      stands_for[step.arguments[k].buffer] = earlier->second[k].buffer;
    return !is_new;
  };
  for (Step& step : std::exchange(plan.steps, {})) {
    for (Argument& argument : step.arguments) argument.buffer = stands_for[argument.buffer];
    if (is_shareable(step) && repeats(step)) continue;
    for (const auto& [buffer, written] : step.arguments) versions[buffer] += written ? 1 : 0;
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace dynotune
