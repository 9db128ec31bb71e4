#include "plan/memory_plan.h"

#include <algorithm>

namespace dynotune {
namespace {

const Knob kReuse({
    .name = "memory:reuse",
    .values = {"on", "off"},
    .help = "Let a buffer take the memory of ones that are no longer needed.",
});

// What tensor maps with the widest swizzle need, and a multiple of what libraries do.
constexpr std::int64_t kAlignment = 1024;

/// The arena as stretches, each with the buffer that was last put there.
class Arena {
 public:
  /// The lowest place that fits: recently used memory is the likeliest to be cached.
  std::int64_t place(int buffer, std::int64_t bytes, const std::function<bool(int)>& is_free) {
    std::int64_t start = 0;
    for (const auto& [offset, stretch] : stretches_) {
      if (offset - start >= bytes) break;
      if (!is_free(stretch.buffer)) start = stretch.end;
    }
    const std::int64_t end = start + bytes;
    for (auto covered = stretches_.lower_bound(start);
         covered != stretches_.end() && covered->first < end;) {
      const Stretch old = covered->second;
      covered = stretches_.erase(covered);
      if (old.end > end) stretches_[end] = old;
    }
    stretches_[start] = {end, buffer};
    return start;
  }

 private:
  struct Stretch {
    std::int64_t end = 0;
    int buffer = 0;
  };
  std::map<std::int64_t, Stretch> stretches_;
};

}  // namespace

void plan_memory(Plan& plan, const StepOrder& order, Choices& choices) {
  // A concatenation is placed as one, for all the steps that touch any of it.
  const auto owner_of = [&](int buffer) {
    const auto alias = plan.aliases.find(buffer);
    return alias == plan.aliases.end() ? buffer : alias->second.whole;
  };
  std::vector<std::vector<int>> users(plan.buffers.size());
  // The steps that may be the first to run among a buffer's users.
  std::vector<std::vector<int>> openers(plan.buffers.size());
  for (int number = 0; number < std::ssize(plan.steps); ++number) {
    for (const auto& [buffer, written] : plan.steps[number].arguments) {
      const int owner = owner_of(buffer);
      if (users[owner].empty() || (written && owner != buffer)) openers[owner].push_back(number);
      users[owner].push_back(number);
    }
  }
  plan.offsets.assign(plan.buffers.size(), 0);
  plan.arena_bytes = 0;
  const bool reuses = plan.steps.size() < 4 || choices.on(kReuse);
  Arena arena;
  std::vector<bool> is_placed(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const Argument& argument : step.arguments) {
      const int owner = owner_of(argument.buffer);
      const ir::Buffer& buffer = plan.buffers[owner];
      if (buffer.role != ir::Buffer::Role::scratch || is_placed[owner]) continue;
      is_placed[owner] = true;
      const auto is_free = [&](int other) {
        return std::ranges::all_of(openers[owner], [&](int opener) {
          return std::all_of(users[other].rbegin(), users[other].rend(),
                             [&](int user) { return order.precedes(user, opener); });
        });
      };
      const auto bytes = round_up(std::max<std::int64_t>(buffer.bytes(), 1), kAlignment);
      const std::int64_t offset = reuses ? arena.place(owner, bytes, is_free) : plan.arena_bytes;
      plan.offsets[owner] = offset;
      plan.arena_bytes = std::max(plan.arena_bytes, offset + bytes);
    }
  }
  for (const auto& [buffer, alias] : plan.aliases) {
    const auto element = static_cast<std::int64_t>(size_of(plan.buffers[buffer].type));
    if (is_placed[alias.whole])
      plan.offsets[buffer] = plan.offsets[alias.whole] + alias.offset * element;
  }
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (!is_placed[owner_of(buffer)] && plan.buffers[buffer].role == ir::Buffer::Role::scratch)
      plan.buffers[buffer].count = 0;
  }
}

}  // namespace dynotune
