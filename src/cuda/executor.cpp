#include "cuda/executor.h"

#include <algorithm>

#include "base/cancellation.h"
#include "cuda/step_graph.h"
#include "device/capture.h"
#include "device/nvtx.h"
#include "measure/statistics.h"

namespace dynotune::cuda {
namespace {

class GraphExecutor : public Executor {
 public:
  GraphExecutor(std::shared_ptr<StepLoader> loader, const Plan& plan, std::vector<void*> addresses)
      : loader_(std::move(loader)), plan_(plan), addresses_(std::move(addresses)) {
    for (const auto* ports : {&plan.inputs, &plan.outputs}) {
      for (const Port& port : *ports) port_buffers_.push_back(port.buffer);
    }
    for (const Step& step : plan.steps) {
      const auto is_port = [&](const Argument& each) {
        return plan.buffers[each.buffer].is_port();
      };
      if (std::ranges::any_of(step.arguments, is_port))
        boundary_steps_.push_back(static_cast<int>(steps_.size()));
      steps_.push_back(loader_->load(plan, step));
    }
  }

  void get_ready(PortAddresses ports) override {
    const ContextScope scope(loader_->ordinal());
    bound_to(ports).upload(CU_STREAM_PER_THREAD);
    CUDA_CALL(cuStreamSynchronize, CU_STREAM_PER_THREAD);
  }

  void run(PortAddresses ports, void* stream) override {
    const NvtxRange range("dynotune: inference");
    const ContextScope scope(loader_->ordinal());
    const StepGraph& graph = bound_to(ports);
    if (is_capturing(loader_->ordinal(), stream))
      return add_to_capture(plan_, steps_, static_cast<CUstream>(stream));
    if (uses_graph_) {
      graph.launch(static_cast<CUstream>(stream));
      ++counts_.graph_launches;
      return;
    }
    for (BoundStep& step : steps_) step.enqueue(static_cast<CUstream>(stream));
    counts_.plain_launches += std::ssize(steps_);
  }

  std::vector<double> time(PortAddresses ports, int runs, bool cold) override {
    const ContextScope scope(loader_->ordinal());
    counts_.graph_launches += runs;
    return time_graph(bound_to(ports), runs, cold);
  }

  /// Steps overlap, so each is charged with what it adds to the few before it.
  std::vector<double> profile(PortAddresses ports) override {
    constexpr int kBefore = 3;
    const ContextScope scope(loader_->ordinal());
    bound_to(ports);
    const auto time_steps = [&](int first, int last) {
      std::vector<double> samples = time_graph(StepGraph(plan_, steps_, first, last), 15, true);
      return median(samples);
    };
    std::vector<double> added;
    for (int number = 0; number < std::ssize(steps_); ++number) {
      const NvtxRange range(plan_.steps[number].site.c_str());
      const int first = std::max(number - kBefore, 0);
      added.push_back(std::max(time_steps(first, number + 1) - time_steps(first, number), 0.0));
    }
    return added;
  }

  LaunchCounts counts() const override { return counts_; }

 private:
  std::vector<void*> addresses_of(int number) const {
    std::vector<void*> addresses;
    for (const Argument& argument : plan_.steps[number].arguments)
      addresses.push_back(addresses_[argument.buffer]);
    return addresses;
  }

  const StepGraph& bound_to(PortAddresses ports) {
    bool moved = false;
    for (size_t k = 0; k < ports.size(); ++k)
      moved |= std::exchange(addresses_[port_buffers_[k]], ports[k]) != ports[k];
    // Taken out, so that after a failure halfway the next run captures anew.
    std::unique_ptr<StepGraph> graph = std::move(graph_);
    if (!graph) {
      for (int number = 0; number < std::ssize(steps_); ++number)
        steps_[number].bind(addresses_of(number));
      graph = std::make_unique<StepGraph>(plan_, steps_, 0, static_cast<int>(steps_.size()));
    } else if (moved) {
      for (const int number : boundary_steps_) {
        std::vector<void*> addresses = addresses_of(number);
        if (addresses == steps_[number].addresses()) continue;
        steps_[number].bind(std::move(addresses));
        graph->update(number, steps_[number]);
      }
    }
    graph_ = std::move(graph);
    return *graph_;
  }

  std::vector<double> time_graph(const StepGraph& graph, int runs, bool cold) {
    if (!stream_) stream_ = make_stream();
    // Back to back, one run's end is the next one's start.
    const int stride = cold ? 2 : 1;
    while (std::ssize(events_) <= std::int64_t{stride} * runs) events_.push_back(make_event());
    for (int run = 0, start = 0; run < runs; ++run, start += stride) {
      if (cold) loader_->flush_cache(stream_.get());
      if (cold || run == 0) CUDA_CALL(cuEventRecord, events_[start].get(), stream_.get());
      graph.launch(stream_.get());
      CUDA_CALL(cuEventRecord, events_[start + 1].get(), stream_.get());
    }
    CUDA_CALL(cuStreamSynchronize, stream_.get());
    std::vector<double> milliseconds;
    for (int run = 0, start = 0; run < runs; ++run, start += stride) {
      milliseconds.push_back(milliseconds_between(events_[start], events_[start + 1]));
    }
    return milliseconds;
  }

  std::shared_ptr<StepLoader> loader_;
  const Plan& plan_;
  /// Off only for dynotune-exec's --noCudaGraph.
  const bool uses_graph_ = plan_.settings.value("graph", "on") != "off";
  std::vector<void*> addresses_;
  std::vector<int> port_buffers_;
  std::vector<int> boundary_steps_;
  std::vector<BoundStep> steps_;
  std::unique_ptr<StepGraph> graph_;
  Stream stream_;
  std::vector<Event> events_;
  LaunchCounts counts_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(std::shared_ptr<StepLoader> loader, const Plan& plan,
                                        std::vector<void*> addresses) {
  throw_if_cancelled();
  return std::make_unique<GraphExecutor>(std::move(loader), plan, std::move(addresses));
}

}  // namespace dynotune::cuda
