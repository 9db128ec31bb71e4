#include "engine/workspace.h"

#include <algorithm>

#include "engine/handover.h"

namespace dynotune {
namespace {

constexpr size_t kMostPrepared = 256;

size_t extent_count(const Plan& plan) {
  const auto found = std::ranges::find(plan.buffers, ir::Buffer::Role::extents, &ir::Buffer::role);
  return found == plan.buffers.end() ? 0 : found->count;
}

}  // namespace

Workspace::Workspace(const Runtime& runtime)
    : backend_(runtime.backend()), state_(runtime), built_in_(backend_) {
  const std::vector<std::shared_ptr<LoadedPlan>> plans = runtime.range_plans();
  if (plans.empty()) return;
  size_t arena_bytes = 0;
  size_t extents = 0;
  for (const ShapePlan& each : runtime.image().plans) {
    const Plan& plan = *each.plan;
    arena_bytes = std::max<size_t>(arena_bytes, plan.arena_bytes);
    extents = std::max(extents, extent_count(plan));
    // Segments differ in their ports.
    if (ends_in_wait(plan) || !each.binding.waits.empty()) continue;
    port_rooms_.resize(plan.inputs.size() + plan.outputs.size());
    for (size_t k = 0; k < port_rooms_.size(); ++k) {
      const Port& port =
          k < plan.inputs.size() ? plan.inputs[k] : plan.outputs[k - plan.inputs.size()];
      port_rooms_[k] = std::max(port_rooms_[k], plan.buffers[port.buffer].bytes());
    }
  }
  reserve(arena_bytes, extents);
  for (const std::shared_ptr<LoadedPlan>& loaded : plans) {
    // Any address will do until a run gives the true ones.
    const std::vector<void*> nowhere(loaded->plan->inputs.size() + loaded->plan->outputs.size(),
                                     arena_.memory.get());
    prepared(loaded).get_ready(nowhere);
  }
}

bool Workspace::grow(Block& block, size_t bytes) {
  if (bytes <= block.bytes && block.memory) return false;
  bytes = std::max(bytes, block.bytes * 3 / 2);
  if (is_captured_) captured_.push_back(block.memory);
  block = {};
  block = {backend_.allocate(bytes), bytes};
  return true;
}

void Workspace::reserve(size_t arena_bytes, size_t extent_count) {
  constexpr size_t kFewestExtents = 16;
  const size_t extent_bytes = extent_count * sizeof(std::int32_t);
  if (arena_bytes > arena_.bytes || extent_bytes > extents_.bytes) {
    while (!prepared_.empty()) drop(prepared_.begin());
  }
  grow(arena_, arena_bytes);
  if (extent_count > 0 &&
      grow(extents_, std::max(extent_bytes, kFewestExtents * sizeof(std::int32_t))))
    written_extents_.clear();
}

void Workspace::drop(std::map<const LoadedPlan*, Prepared>::iterator entry) {
  dropped_counts_.graph_launches += entry->second.executor->counts().graph_launches;
  dropped_counts_.plain_launches += entry->second.executor->counts().plain_launches;
  if (is_captured_) captured_.push_back(std::make_shared<Prepared>(std::move(entry->second)));
  prepared_.erase(entry);
}

Executor& Workspace::prepared(const std::shared_ptr<LoadedPlan>& loaded) {
  auto found = prepared_.find(loaded.get());
  if (found == prepared_.end()) {
    const Plan& plan = *loaded->plan;
    reserve(plan.arena_bytes, extent_count(plan));
    if (prepared_.size() >= kMostPrepared)
      drop(std::ranges::min_element(prepared_, {},
                                    [](const auto& each) { return each.second.last_use; }));
    std::vector<void*> addresses;
    for (size_t number = 0; number < plan.buffers.size(); ++number) {
      const ir::Buffer::Role role = plan.buffers[number].role;
      addresses.push_back(role == ir::Buffer::Role::scratch
                              ? static_cast<char*>(arena_.memory.get()) + plan.offsets[number]
                          : role == ir::Buffer::Role::extents ? extents_.memory.get()
                                                              : loaded->constants[number].get());
    }
    for (const Port& port : plan.states) {
      addresses[port.buffer] = ir::is_built_in_state(port.name) ? built_in_.address(port.name)
                                                                : state_.address(port.name);
    }
    found =
        prepared_
            .emplace(loaded.get(), Prepared{loaded, backend_.prepare(plan, std::move(addresses))})
            .first;
  }
  found->second.last_use = ++uses_;
  return *found->second.executor;
}

Executor& Workspace::executor(const ServingPlan& serving, void* stream) {
  if (state_.fit(serving.loaded->plan, stream)) {
    while (!prepared_.empty()) drop(prepared_.begin());
  }
  Executor& ready = prepared(serving.loaded);
  built_in_.before_run(serving.loaded->plan, stream);
  // A replay of the caller's graph may have written others.
  if (!serving.extents.empty() &&
      (is_captured_ || !std::ranges::equal(serving.extents, written_extents_))) {
    // A copy from pageable memory has read its source by the time that it returns.
    std::vector<std::int32_t> sizes(serving.extents.begin(), serving.extents.end());
    backend_.copy(extents_.memory.get(), sizes.data(), sizes.size() * sizeof(std::int32_t), stream);
    written_extents_ = std::move(sizes);
  }
  return ready;
}

Executor& Workspace::executor_to_capture(const ServingPlan& serving, void* stream) {
  const std::shared_ptr<void> aside = backend_.make_stream();
  Executor& ready = prepared(serving.loaded);
  built_in_.before_run(serving.loaded->plan, aside.get());
  backend_.synchronize(aside.get());
  if (serving.extents.empty()) return ready;
  // Every replay reads its source.
  const size_t bytes = serving.extents.size() * sizeof(std::int32_t);
  void* sizes = captured_.emplace_back(backend_.allocate_mapped(bytes)).get();
  std::ranges::copy(serving.extents, static_cast<std::int32_t*>(sizes));
  backend_.copy(extents_.memory.get(), sizes, bytes, stream);
  return ready;
}

void* Workspace::port_copy(size_t port, size_t bytes) {
  port_copies_.resize(std::max(port_copies_.size(), port + 1));
  grow(port_copies_[port], std::max(bytes, port < port_rooms_.size() ? port_rooms_[port] : 0));
  return port_copies_[port].memory.get();
}

void* Workspace::handed_over(const std::string& name, size_t bytes) {
  Block& block = handed_over_[name];
  grow(block, bytes);
  return block.memory.get();
}

LaunchCounts Workspace::counts() const {
  LaunchCounts total = dropped_counts_;
  for (const auto& [loaded, each] : prepared_) {
    total.graph_launches += each.executor->counts().graph_launches;
    total.plain_launches += each.executor->counts().plain_launches;
  }
  return total;
}

}  // namespace dynotune
