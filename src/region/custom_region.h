#pragma once

#include "custom/call.h"
#include "region/program.h"

namespace dynotune {

/// A node that a user's kernel runs. Its region's buffers are the call's inputs, then its outputs,
/// then the constants of its reference.
struct CustomRegion {
  std::shared_ptr<const CustomCall> call;
  /// What the kernel is checked against, and what runs if it fails.
  Program reference;
  /// For each of the reference's buffers, the region's; nothing for a temporary.
  std::vector<std::optional<int>> places;

  bool writes(size_t buffer) const {
    return buffer >= call->inputs.size() && buffer < call->inputs.size() + call->outputs.size();
  }
  /// A hash of all that decides whether a configuration is right, and how fast it is.
  std::string identity() const;
};

}  // namespace dynotune
