#pragma once

#include "engine/handover.h"

namespace dynotune {

/// The model's inputs and outputs at the true sizes of one request.
struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Runs an engine, with an arena and graphs of its own: what the public API calls a context. One
/// thread uses it at a time, and its runs must be ordered, as they are on one stream.
class Session {
 public:
  explicit Session(std::shared_ptr<Runtime> runtime);

  const Runtime& runtime() const { return *runtime_; }
  /// Picks the plan for the calls that follow. After an InputError the one before still holds.
  const Ports& select(onnx::Binding request);
  /// Whether the state has changed since then, so that select() must be called again.
  bool is_stale() const { return state().version() != selected_version_; }
  const Ports& ports() const { return current().ports; }
  /// For a range, its shapes are capacities.
  const Plan& plan() const { return *current().serving.loaded->plan; }
  /// That of each segment that has run, and then plan().
  std::vector<const Plan*> plans() const;
  /// The same for their requests.
  std::vector<onnx::Binding> requests() const;
  /// What one of those segments handed over in the last run().
  Tensor handed_over(const std::string& name) { return handover_.read(name, stream_.get()); }

  /// Whether a run of the selected request waits for a size. Each enqueue() must then follow a
  /// find_sizes(), and until the first of those ports() has no outputs.
  bool has_segments() const { return first_ && first_->waits; }
  /// Runs every segment but the last on `inputs`, on the host or the device, and selects the last.
  const Ports& find_sizes(std::span<void* const> inputs, void* stream);

  /// One inference. `addresses` has each input, then each output, on the host or the device. If an
  /// output is on the host it returns when that is written, and otherwise once the work is queued.
  /// An output may have the very address of an input of its shape and type; any other overlap is
  /// refused. It advances the state.
  void enqueue(std::span<void* const> addresses, void* stream);
  /// Whether a graph of the caller's uses its memory and its kernels.
  bool is_captured() const { return workspace_.is_captured(); }

  /// Selects the plan for `inputs`, which are in the model's types, and runs it on buffers of the
  /// session's own, poisoned first. Bounded outputs are cut to their length. `inputs` may
  /// also say what state to start from, as engine/sequences.h describes.
  TensorMap run(const TensorMap& inputs);
  /// The first half of run(): selects the plan, copies the inputs to the device, and finds sizes.
  /// Random operators start from seed 0, so that two routes can be compared.
  void load(const TensorMap& inputs);

  // These repeat the last run() or load(), on the buffers that still hold its inputs, and from
  // the same length of state.
  /// Milliseconds for each of `runs` inferences, back to back.
  std::vector<double> time(int runs, bool include_transfers = false);
  /// Queues `runs` inferences on the session's own stream; wait() waits for them.
  void replay(int runs);
  void wait();
  /// The milliseconds that each step of plans() adds.
  std::vector<double> profile();

  BuiltInStates& built_in() { return workspace_.built_in(); }
  StateStore& state() { return workspace_.state(); }
  const StateStore& state() const { return workspace_.state(); }

  LaunchCounts counts() const { return workspace_.counts(); }
  /// The constants of plans(), and the largest arena with its inputs and outputs.
  size_t device_bytes() const;

 private:
  struct Selection {
    ServingPlan serving;
    Ports ports;
    onnx::Binding request;
    bool waits = false;
  };
  /// The addresses that a port takes.
  struct Stretch {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    size_t port = 0;
  };

  const Selection& current() const;
  std::shared_ptr<Selection> selection_for(onnx::Binding request);
  size_t port_count() const { return ports().inputs.size() + ports().outputs.size(); }
  /// The inputs, then the outputs.
  const Port& port(size_t number) const;
  Executor& executor(void* stream) { return workspace_.executor(current().serving, stream); }
  /// For timing, which has a stream of its own.
  Executor& settled_executor(const Selection& selection);
  /// Queues the selected plan on memory of the device.
  void launch(std::span<void* const> addresses, void* stream);
  /// Where kernels find port number `number`: at `address` if they can, else in a copy.
  void* usable_address(size_t number, void* address);
  void require_address(size_t number, const void* address) const;
  /// Returns, by output, the input that has the same address.
  std::map<size_t, size_t> require_usable(std::span<void* const> addresses);
  void select_aliases(const std::map<size_t, size_t>& aliases);
  void capture(std::span<void* const> addresses, void* stream);
  void queue(std::span<void* const> addresses, void* stream);
  void start_state(const TensorMap& inputs);
  /// Gives each output a host tensor.
  void add_results();
  std::vector<void*> last_run_buffers();
  void upload(size_t first_port, size_t end_port);
  void download_results();
  std::vector<double> time_segments(int runs, bool include_transfers);

  std::shared_ptr<Runtime> runtime_;
  Backend& backend_;
  std::shared_ptr<void> stream_;
  Workspace workspace_;
  Handover handover_;
  /// Kept only for its memory.
  std::vector<Stretch> stretches_;
  /// The latest requests, by key.
  std::map<std::string, std::shared_ptr<Selection>> selections_;
  std::shared_ptr<Selection> current_;
  /// That of the request's first segment, and those that find_sizes() has run.
  std::shared_ptr<Selection> first_;
  std::vector<std::shared_ptr<Selection>> earlier_;
  std::int64_t selected_version_ = 0;
  /// Those of `current_`.
  std::map<size_t, size_t> aliases_;
  /// The host tensors of the last load(), and of the last run(), for each port.
  std::vector<Tensor> host_;
};

}  // namespace dynotune
