#include "engine_properties/plan_checks.h"

#include <algorithm>

#include "base/error.h"

namespace dynotune::properties {
namespace {

using Role = ir::Buffer::Role;

struct Use {
  int step;
  bool writes;
};

/// ancestors[later][earlier], worked out apart from the planner's own.
std::vector<std::vector<char>> ancestors_in(const Plan& plan) {
  std::vector<std::vector<char>> ancestors(plan.steps.size(), std::vector<char>(plan.steps.size()));
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const int earlier : plan.steps[step].after) {
      char* const own = ancestors[step].data();
      const char* const inherited = ancestors[earlier].data();
      for (int k = 0; k < earlier; ++k) own[k] |= inherited[k];
      own[earlier] = 1;
    }
  }
  return ancestors;
}

}  // namespace

std::string hazard_in(const Plan& plan) {
  const auto ancestors = ancestors_in(plan);
  std::map<int, std::vector<Use>> uses;
  // By the buffer that has the memory, which for an alias is the whole concatenation.
  std::map<int, std::vector<Use>> tenants;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const auto& [buffer, writes] : plan.steps[step].arguments) {
      const Role role = plan.buffers[buffer].role;
      if (writes && role != Role::scratch && role != Role::output)
        return fmt::format("step {} writes read-only buffer {}", step, buffer);
      for (const int part : written_parts(plan.aliases, buffer)) {
        for (const Use& earlier : uses[part]) {
          if ((writes || earlier.writes) && ancestors[step][earlier.step] == 0)
            return fmt::format("steps {} and {} race on buffer {}", earlier.step, step, part);
        }
        if (role == Role::scratch && !writes && uses[part].empty())
          return fmt::format("step {} reads unwritten buffer {}", step, part);
      }
      uses[buffer].push_back({step, writes});
      const auto alias = plan.aliases.find(buffer);
      if (role == Role::scratch)
        tenants[alias == plan.aliases.end() ? buffer : alias->second.whole].push_back(
            {step, writes});
    }
  }
  const auto end_of = [&](int buffer) {
    return plan.offsets[buffer] + static_cast<std::int64_t>(plan.buffers[buffer].bytes());
  };
  for (const auto& [buffer, alias] : plan.aliases) {
    if (plan.offsets[buffer] % 16 != 0 || plan.offsets[buffer] < plan.offsets[alias.whole] ||
        end_of(buffer) > end_of(alias.whole))
      return fmt::format("buffer {} is outside its concatenation", buffer);
  }
  for (const auto& [later, later_uses] : tenants) {
    if (plan.offsets[later] % 256 != 0 || end_of(later) > plan.arena_bytes)
      return fmt::format("buffer {} is misplaced", later);
    for (const auto& [earlier, earlier_uses] : tenants) {
      if (earlier == later || earlier_uses[0].step > later_uses[0].step ||
          std::max(plan.offsets[earlier], plan.offsets[later]) >=
              std::min(end_of(earlier), end_of(later))) {
        continue;
      }
      for (const Use& use : earlier_uses) {
        const auto follows = [&](const Use& own) { return ancestors[own.step][use.step] != 0; };
        if (!std::ranges::all_of(later_uses, follows))
          return fmt::format("buffers {} and {} are live in the same memory", earlier, later);
      }
    }
  }
  return {};
}

}  // namespace dynotune::properties
