#include "cuda/custom_tactics.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "cuda/custom_source.h"
#include "cuda/launch.h"
#include "expression/operators.h"
#include "region/custom_region.h"

namespace dynotune::cuda {
namespace {

Launch launch_within_limits(const KernelInstance::Launch& wanted, const GpuInfo& gpu) {
  using Sizes = std::array<std::int64_t, 3>;
  constexpr std::int64_t kMostThreads = 1024;
  const auto within = [](const Sizes& sizes, const Sizes& most) {
    return std::ranges::equal(sizes, most, [](std::int64_t size, std::int64_t limit) {
      return size >= 1 && size <= limit;
    });
  };
  const auto& [function, arguments, grid, block, shared_bytes] = wanted;
  if (!within(grid, {INT32_MAX, UINT16_MAX, UINT16_MAX}))
    fail<TacticUnsuited>("{} cannot be launched on a grid of {}", function, grid);
  if (!within(block, {kMostThreads, kMostThreads, 64}) ||
      block[0] * block[1] * block[2] > kMostThreads)
    fail<TacticUnsuited>("{} cannot be launched in blocks of {}", function, block);
  if (shared_bytes > gpu.shared_bytes_per_block) {
    fail<TacticUnsuited>("{} asks for {} bytes of shared memory, and a block has {}", function,
                         shared_bytes, gpu.shared_bytes_per_block);
  }
  const auto narrow = [](std::int64_t size) { return static_cast<unsigned>(size); };
  return {.grid = {narrow(grid[0]), narrow(grid[1]), narrow(grid[2])},
          .threads = narrow(block[0]),
          .shared_bytes = narrow(shared_bytes),
          .block_yz = {narrow(block[1]), narrow(block[2])}};
}

void emit_instance(const CustomRegion& custom, const KernelInstance& instance, const GpuInfo& gpu,
                   Emitter& emitter) {
  const CustomCall& call = *custom.call;
  std::map<size_t, Argument> by_slot;
  for (const CustomTensor& tensor : call.tensors()) {
    const size_t buffer = by_slot.size();
    by_slot[tensor.slot] = {static_cast<int>(buffer), custom.writes(buffer)};
  }
  if (instance.workspace_bytes > 0) {
    by_slot[call.kernel->workspace_slot()] = {emitter.scratch(DType::u8, instance.workspace_bytes),
                                              true};
  }
  for (const KernelInstance::Launch& launch : instance.launches) {
    Step step{.kind = std::string(kKernelStep)};
    step.parameters = launch_to_json(launch_within_limits(launch, gpu));
    // It knows nothing of programmatic dependent launch, and a wait in our entry point would not
    // hold back its loads through `const __restrict__` pointers.
    step.parameters[kWaitsToStart] = true;
    // Every launch takes them all, so that the launches keep their order.
    std::vector<size_t> slots;
    for (const auto& [slot, argument] : by_slot) {
      slots.push_back(slot);
      step.arguments.push_back(argument);
    }
    step.code = emitter.add_source(custom_source(call, instance, launch, slots));
    emitter.add(std::move(step));
  }
}

/// The first, those that the route names, and a sample of the rest that grows with the effort.
std::vector<Json> offered_configurations(const CustomCall& call, Choices& choices) {
  constexpr std::array<size_t, 6> kMostByEffort{8, 8, 16, 32, 128, SIZE_MAX};
  std::vector<Json> all = call.kernel->configurations(call);
  const size_t most = kMostByEffort.at(build_effort(choices));
  if (all.size() <= most) return all;
  std::minstd_rand random(static_cast<unsigned>(all.size()));
  std::shuffle(all.begin() + 1, all.end(), random);
  std::set<std::string> named;
  for (const auto& [key, value] : choices.route().settings()) named.insert(value);
  all.erase(std::remove_if(
                all.begin() + static_cast<std::ptrdiff_t>(most), all.end(),
                [&](const Json& each) { return !named.contains(CustomKernel::name_of(each)); }),
            all.end());
  return all;
}

}  // namespace

std::vector<Tactic> custom_tactics(const Region& region, const GpuInfo& gpu, Choices& choices) {
  const CustomRegion& custom = *region.custom;
  std::vector<Tactic> tactics;
  for (const Json& configuration : offered_configurations(*custom.call, choices)) {
    Tactic tactic{.name = CustomKernel::name_of(configuration)};
    try {
      // Here, so that a fault in the description is an error, and not one tactic's failure.
      tactic.emit = [&custom, &gpu,
                     instance = custom.call->kernel->instance(*custom.call, configuration)](
                        Emitter& emitter) { emit_instance(custom, instance, gpu, emitter); };
    } catch (const UndefinedValue& error) {
      tactic.emit = [cause = std::string(error.what())](Emitter&) { throw TacticUnsuited(cause); };
    }
    tactics.push_back(std::move(tactic));
  }
  return tactics;
}

}  // namespace dynotune::cuda
