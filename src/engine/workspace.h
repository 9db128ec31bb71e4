#pragma once

#include "engine/built_in_states.h"
#include "engine/state_store.h"

namespace dynotune {

/// A context's device memory, and its plans made ready to run in it. All plans share one arena.
class Workspace {
 public:
  /// The graphs of the runtime's ranges are made here, so that no request waits for one.
  explicit Workspace(const Runtime& runtime);

  /// With `serving`'s true sizes written for the runs that are queued on `stream` from now on.
  Executor& executor(const ServingPlan& serving, void* stream);
  /// From now on nothing is freed, since a graph of the caller's may use it.
  void keep_for_captures() { is_captured_ = true; }
  bool is_captured() const { return is_captured_; }
  /// As executor(), after that, for a stream that is being captured.
  Executor& executor_to_capture(const ServingPlan& serving, void* stream);
  /// Device memory for port number `port`, where the caller's cannot be used.
  void* port_copy(size_t port, size_t bytes);
  /// Device memory for an output of a segment that ends in a wait. It moves only to grow.
  void* handed_over(const std::string& name, size_t bytes);
  LaunchCounts counts() const;
  BuiltInStates& built_in() { return built_in_; }
  StateStore& state() { return state_; }
  const StateStore& state() const { return state_; }

 private:
  struct Prepared {
    std::shared_ptr<LoadedPlan> loaded;
    std::unique_ptr<Executor> executor;
    std::int64_t last_use = 0;
  };
  struct Block {
    DeviceMemory memory;
    size_t bytes = 0;
  };

  /// In leaps, since every graph holds its addresses. Returns whether it moved.
  bool grow(Block& block, size_t bytes);
  void reserve(size_t arena_bytes, size_t extent_count);
  Executor& prepared(const std::shared_ptr<LoadedPlan>& loaded);
  void drop(std::map<const LoadedPlan*, Prepared>::iterator entry);

  Backend& backend_;
  StateStore state_;
  BuiltInStates built_in_;
  Block arena_;
  Block extents_;
  std::vector<std::int32_t> written_extents_;
  std::vector<Block> port_copies_;
  std::map<std::string, Block> handed_over_;
  /// For each port, the most that a range needs.
  std::vector<size_t> port_rooms_;
  std::map<const LoadedPlan*, Prepared> prepared_;
  std::int64_t uses_ = 0;
  LaunchCounts dropped_counts_;
  bool is_captured_ = false;
  std::vector<std::shared_ptr<void>> captured_;
};

}  // namespace dynotune
