#pragma once

#include "cuda/bound_step.h"

namespace dynotune::cuda {

/// Steps `first` to `last - 1` of a plan as a CUDA graph, with the plan's dependencies as its
/// edges.
class StepGraph {
 public:
  StepGraph(const Plan& plan, std::vector<BoundStep>& steps, int first, int last);

  void launch(CUstream stream) const { CUDA_CALL(cuGraphLaunch, executable_.get(), stream); }
  /// Does what the first launch would have to do first.
  void upload(CUstream stream) const { CUDA_CALL(cuGraphUpload, executable_.get(), stream); }
  /// For a kernel whose addresses have changed.
  void update(int number, BoundStep& step) const {
    step.update(executable_.get(), ends_[number - first_][0]);
  }

 private:
  void add_steps(const Plan& plan, std::vector<BoundStep>& steps, int last);
  /// Returns the nodes that end the step.
  std::vector<CUgraphNode> capture(BoundStep& step, const std::vector<CUgraphNode>& awaited,
                                   CUstream stream);

  int first_;
  /// The nodes that end each step.
  std::vector<std::vector<CUgraphNode>> ends_;
  GraphHandle graph_;
  GraphExec executable_;
};

/// Adds the same nodes and edges to the caller's graph, which `stream` is being captured into.
void add_to_capture(const Plan& plan, std::vector<BoundStep>& steps, CUstream stream);

}  // namespace dynotune::cuda
