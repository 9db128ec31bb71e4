#pragma once

#include "engine/workspace.h"

// The host's part in a run of several segments; see onnx/segments/waits.h.
namespace dynotune {

inline size_t bytes_of(const Port& port) { return element_count(port.shape) * size_of(port.type); }

/// Whether another segment follows this plan's.
bool ends_in_wait(const Plan& plan);

/// What a context keeps on the device from one segment of a run for the next.
class Handover {
 public:
  Handover(Backend& backend, Workspace& workspace) : backend_(backend), workspace_(workspace) {}

  /// Runs a plan that ends in a wait, on the model's `inputs`, which are on the device. Waits for
  /// it, and returns the request for the next segment.
  onnx::Binding run(const ServingPlan& serving, onnx::Binding request, PortAddresses inputs,
                    void* stream);

  /// The address of each port of a plan. `given` has the model's inputs and, for a last segment,
  /// its outputs.
  std::vector<void*> addresses(const ServingPlan& serving, PortAddresses given);

  /// An output of a segment that has run, on the host.
  Tensor read(const std::string& name, void* stream);

 private:
  Backend& backend_;
  Workspace& workspace_;
  /// The outputs of the segments that have run, at their true sizes.
  std::map<std::string, Port> written_;
};

}  // namespace dynotune
