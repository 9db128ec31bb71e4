#pragma once

#include "plan/fragment.h"

namespace dynotune {

/// Tries a user's kernel on made-up data. Nothing is known of its code, so unlike TacticBench this
/// compares every element of every output, and watches the memory around each buffer.
class CustomBench {
 public:
  using Code = std::map<std::string, SharedBytes>;

  /// Runs `reference`. `region` outlives the bench. `conditions` are as TacticBench's.
  CustomBench(Backend& backend, Route conditions, const Region& region, const Fragment& reference,
              const Code& code);

  /// Runs `fragment` once. Returns what is wrong with it; empty if nothing is.
  std::string fault_of(const Fragment& fragment, const Code& code);
  /// Milliseconds for the fragment last run, back to back.
  double time();
  /// Throws if a fault has left the device unusable.
  void require_working() { backend_.synchronize(stream_.get()); }

 private:
  /// Leaves each buffer's memory, guards and all, as the fragment left it.
  void run(const Fragment& fragment, const Code& code);
  /// What a buffer's memory holds before a run.
  std::string first_image(size_t buffer) const;
  std::string last_image(size_t buffer);
  std::string name_of_buffer(size_t buffer) const;

  Backend& backend_;
  Route conditions_;
  const Region& region_;
  std::shared_ptr<void> stream_;
  /// By the region's buffer: what an input or a constant holds, and what an output must.
  std::vector<Tensor> contents_;
  double tolerance_ = 0;

  Plan plan_;
  std::vector<DeviceMemory> memory_;
  std::vector<void*> addresses_;
};

}  // namespace dynotune
