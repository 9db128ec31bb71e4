// Our own kernels are added to the graph as nodes. A library call can only be captured, and a
// capture can collide with other threads (device/capture.h), so each is captured alone.
#include "cuda/step_graph.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "device/capture.h"

namespace dynotune::cuda {
namespace {

constexpr int kMostCaptureAttempts = 10;

/// Another thread waited for the device during a capture.
struct CaptureInterrupted : std::exception {};

bool is_kernel_node(CUgraphNode node) {
  CUgraphNodeType type{};
  CUDA_CALL(cuGraphNodeGetType, node, &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

using Nodes = std::vector<CUgraphNode>;

Nodes last_captured(CUstream stream, CUgraph* graph = nullptr) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  CUDA_CALL(cuStreamGetCaptureInfo, stream, &status, nullptr, graph, &nodes, &edges, &count);
  return {nodes, nodes + count};
}

/// Adds `steps`, which start at the plan's `first`. Those that wait for none of them wait for
/// `before`. Returns the nodes that end each, as `add_call` does for a library call.
std::vector<Nodes> add_nodes(CUgraph graph, const Plan& plan, std::span<BoundStep> steps, int first,
                             const Nodes& before,
                             const std::function<Nodes(BoundStep&, Nodes& awaited)>& add_call) {
  const std::string pdl = plan.settings.value("pdl", "off");
  std::vector<Nodes> ends;
  for (BoundStep& step : steps) {
    const Step& planned = plan.steps[first + ends.size()];
    Nodes awaited;
    for (const int earlier : planned.after) {
      if (earlier >= first) std::ranges::copy(ends[earlier - first], std::back_inserter(awaited));
    }
    const bool early = pdl != "off" && !planned.parameters.contains(kWaitsToStart) &&
                       (awaited.size() == 1 || (pdl == "all" && !awaited.empty())) &&
                       std::ranges::all_of(awaited, is_kernel_node);
    if (awaited.empty()) awaited = before;
    ends.push_back(step.is_kernel() ? Nodes{step.add_node(graph, awaited, early)}
                                    : add_call(step, awaited));
  }
  return ends;
}

}  // namespace

StepGraph::StepGraph(const Plan& plan, std::vector<BoundStep>& steps, int first, int last)
    : first_(first) {
  const bool captures =
      !std::all_of(steps.begin() + first, steps.begin() + last, std::mem_fn(&BoundStep::is_kernel));
  const auto build = [&] { add_steps(plan, steps, last); };
  for (int attempt = 1;; ++attempt) {
    try {
      captures ? capture_shielded(build) : build();
      break;
    } catch (const CaptureInterrupted&) {
      if (attempt == kMostCaptureAttempts) {
        fail(
            "a library call cannot be captured into a CUDA graph while another thread keeps "
            "waiting for the whole device; wait for streams instead, or run each shape once first");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1 << attempt));
    }
  }
  CUgraphExec executable = nullptr;
  CUDA_CALL(cuGraphInstantiateWithFlags, &executable, graph_.get(), 0);
  executable_.reset(executable);
}

void StepGraph::add_steps(const Plan& plan, std::vector<BoundStep>& steps, int last) {
  CUgraph graph = nullptr;
  CUDA_CALL(cuGraphCreate, &graph, 0);
  graph_.reset(graph);
  Stream stream;
  ends_ = add_nodes(graph, plan, std::span(steps).subspan(first_, last - first_), first_, {},
                    [&](BoundStep& step, const Nodes& awaited) {
                      if (!stream) stream = make_stream();
                      return capture(step, awaited, stream.get());
                    });
}

void add_to_capture(const Plan& plan, std::vector<BoundStep>& steps, CUstream stream) {
  const auto continue_from = [&](Nodes& nodes) {
    CUDA_CALL(cuStreamUpdateCaptureDependencies, stream, nodes.empty() ? nullptr : nodes.data(),
              nullptr, nodes.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  };
  CUgraph graph = nullptr;
  const Nodes before = last_captured(stream, &graph);
  std::vector<Nodes> ends =
      add_nodes(graph, plan, steps, 0, before, [&](BoundStep& step, Nodes& awaited) {
        continue_from(awaited);
        step.enqueue(stream);
        return last_captured(stream);
      });
  for (const Step& step : plan.steps) {
    for (const int earlier : step.after) ends[earlier].clear();
  }
  Nodes last;
  for (const Nodes& each : ends) std::ranges::copy(each, std::back_inserter(last));
  if (!last.empty()) continue_from(last);
}

std::vector<CUgraphNode> StepGraph::capture(BoundStep& step,
                                            const std::vector<CUgraphNode>& awaited,
                                            CUstream stream) {
  // Relaxed, since libraries load their kernels on first use and other threads go on allocating.
  CUDA_CALL(cuStreamBeginCaptureToGraph, stream, graph_.get(),
            awaited.empty() ? nullptr : awaited.data(), nullptr, awaited.size(),
            CU_STREAM_CAPTURE_MODE_RELAXED);
  std::vector<CUgraphNode> ends;
  std::exception_ptr failure;
  try {
    step.enqueue(stream);
    ends = last_captured(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  const CUresult ending = CUDA_DRIVER(cuStreamEndCapture)(stream, &captured);
  // After a failed capture CUDA hands no graph back, so it is not ours to destroy.
  if (ending != CUDA_SUCCESS) std::ignore = graph_.release();
  if (ending == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) throw CaptureInterrupted();
  if (failure) std::rethrow_exception(failure);
  check(ending, "cuStreamEndCapture");
  return ends;
}

}  // namespace dynotune::cuda
