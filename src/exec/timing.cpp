#include "exec/timing.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/stopwatch.h"
#include "device/cuda_handles.h"
#include "engine/session.h"
#include "onnx/samples.h"
#include "search/stop.h"

namespace dynotune::exec {
namespace {

/// A point in a stream's work: an event on a GPU, a reading of the clock on a CPU.
class Mark {
 public:
  Mark(bool is_gpu, bool spins) {
    if (!is_gpu) return;
    CUevent event = nullptr;
    CUDA_CALL(cuEventCreate, &event, spins ? CU_EVENT_DEFAULT : CU_EVENT_BLOCKING_SYNC);
    event_.reset(event);
  }

  void set(void* stream) {
    if (event_) return CUDA_CALL(cuEventRecord, event_.get(), static_cast<CUstream>(stream));
    time_ = std::chrono::steady_clock::now();
  }

  void wait() const {
    if (event_) CUDA_CALL(cuEventSynchronize, event_.get());
  }

  double since(const Mark& earlier) const {
    return event_ ? cuda::milliseconds_between(earlier.event_, event_)
                  : std::chrono::duration<double, std::milli>(time_ - earlier.time_).count();
  }

 private:
  cuda::Event event_;
  std::chrono::steady_clock::time_point time_;
};

std::shared_ptr<void> host_memory(Backend& backend, size_t bytes) {
  if (backend.device().kind != "cuda") return backend.allocate(bytes);
  void* pinned = nullptr;
  CUDA_CALL(cuMemHostAlloc, &pinned, std::max<size_t>(bytes, 1), 0);
  return {pinned, CUDA_DRIVER(cuMemFreeHost)};
}

/// A context with its stream and tensors. One run is queued while the one before is still going.
class Lane {
 public:
  Lane(const std::shared_ptr<Runtime>& runtime, const TensorMap& inputs,
       const TimingSettings& settings)
      : backend_(runtime->backend()),
        session_(runtime),
        stream_(backend_.make_stream()),
        includes_transfers_(settings.includes_transfers) {
    const Ports& ports = session_.select(onnx::binding_of(runtime->model(), inputs));
    for (const Port& port : ports.inputs) {
      const Buffer& buffer = add(inputs_, port);
      const std::string_view bytes = inputs.at(port.name).bytes();
      if (buffer.host) std::ranges::copy(bytes, static_cast<char*>(buffer.host.get()));
      backend_.copy(buffer.device.get(), bytes.data(), bytes.size(), stream_.get());
    }
    find_sizes();
    for (const Port& port : session_.ports().outputs) add(outputs_, port);
    for (Flight& flight : flights_) {
      for (int k = 0; k < (includes_transfers_ ? 4 : 2); ++k)
        flight.marks.emplace_back(backend_.device().kind == "cuda", settings.spins);
    }
    backend_.synchronize(stream_.get());
  }

  void* stream() const { return stream_.get(); }
  LaunchCounts counts() const { return session_.counts(); }

  void launch(const Stopwatch& clock) {
    Flight& flight = flights_[launched_++ % flights_.size()];
    auto mark = flight.marks.begin();
    if (includes_transfers_) {
      (mark++)->set(stream());
      for (const Buffer& each : inputs_)
        backend_.copy(each.device.get(), each.host.get(), each.bytes, stream());
    }
    (mark++)->set(stream());
    flight.enqueue.start = clock.milliseconds();
    find_sizes();
    session_.enqueue(addresses_, stream());
    flight.enqueue.end = clock.milliseconds();
    (mark++)->set(stream());
    if (includes_transfers_) {
      for (const Buffer& each : outputs_)
        backend_.copy(each.host.get(), each.device.get(), each.bytes, stream());
      mark->set(stream());
    }
  }

  /// Waits until at most `going` runs are left, and adds those that ended to `runs`.
  void collect(size_t going, const Mark& origin, std::vector<RunTimes>& runs) {
    while (launched_ - collected_ > going) {
      const Flight& flight = flights_[collected_++ % flights_.size()];
      flight.marks.back().wait();
      // Summed from neighbours, since CUDA gives a float, which is coarse far from the origin.
      std::vector<double> at{flight.marks[0].since(origin)};
      for (size_t k = 1; k < flight.marks.size(); ++k)
        at.push_back(at.back() + flight.marks[k].since(flight.marks[k - 1]));
      if (!includes_transfers_) at = {at[0], at[0], at[1], at[1]};
      runs.push_back({flight.enqueue, {at[0], at[1]}, {at[1], at[2]}, {at[2], at[3]}});
    }
  }

 private:
  struct Buffer {
    size_t bytes;
    DeviceMemory device;
    std::shared_ptr<void> host;
  };
  struct Flight {
    std::vector<Mark> marks;
    Span enqueue;
  };

  /// With the same noise each time, so that the outputs keep their buffers.
  void find_sizes() {
    if (!session_.has_segments()) return;
    session_.built_in().seed(0);
    const Ports& ports = session_.find_sizes(addresses_, stream());
    if (!outputs_.empty() &&
        !std::ranges::equal(ports.outputs, outputs_, {}, bytes_of, &Buffer::bytes))
      fail("the sizes of the outputs changed from one run to the next");
  }

  const Buffer& add(std::vector<Buffer>& buffers, const Port& port) {
    const size_t bytes = bytes_of(port);
    buffers.push_back({bytes, backend_.allocate(bytes),
                       includes_transfers_ ? host_memory(backend_, bytes) : nullptr});
    addresses_.push_back(buffers.back().device.get());
    return buffers.back();
  }

  Backend& backend_;
  Session session_;
  std::shared_ptr<void> stream_;
  bool includes_transfers_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::vector<void*> addresses_;
  std::array<Flight, 2> flights_;
  size_t launched_ = 0;
  size_t collected_ = 0;
};

}  // namespace

std::vector<double> Trace::lengths(Span RunTimes::* part) const {
  std::vector<double> all;
  all.reserve(runs.size());
  for (const RunTimes& run : runs) all.push_back((run.*part).length());
  return all;
}

Trace time_engine(const std::shared_ptr<Runtime>& runtime, const TensorMap& inputs,
                  const TimingSettings& settings) {
  const DeviceInfo& device = runtime->backend().device();
  const bool is_gpu = device.kind == "cuda";
  std::optional<cuda::ContextScope> scope;
  if (is_gpu) scope.emplace(device.ordinal);
  std::vector<std::unique_ptr<Lane>> lanes(settings.streams);
  for (auto& lane : lanes) lane = std::make_unique<Lane>(runtime, inputs, settings);

  Mark origin(is_gpu, true);
  origin.set(lanes[0]->stream());
  origin.wait();
  const Stopwatch clock;
  const size_t overlap = is_gpu && settings.idle_ms == 0 ? 1 : 0;
  const auto run_while = [&](const std::function<bool(std::int64_t, double)>& goes_on) {
    std::vector<RunTimes> runs;
    const Stopwatch phase;
    for (std::int64_t round = 0; goes_on(round, phase.milliseconds()); ++round) {
      for (auto& lane : lanes) lane->launch(clock);
      for (auto& lane : lanes) lane->collect(overlap, origin, runs);
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(settings.idle_ms));
    }
    for (auto& lane : lanes) lane->collect(0, origin, runs);
    return runs;
  };

  Trace trace;
  const StopFlag& stop = StopOnSignals::flag();
  if (settings.warm_up_ms > 0) {
    // The first run captures the graph, which is no warming up.
    trace.warm_up_runs = run_while([](auto round, double) { return round == 0; }).size();
    trace.warm_up_runs +=
        run_while([&](auto, double spent) { return !stop && spent < settings.warm_up_ms; }).size();
  }
  trace.runs = run_while([&](auto round, double spent) {
    const bool is_short =
        settings.duration_s < 0 || round < settings.iterations || spent < 1e3 * settings.duration_s;
    return round == 0 || (is_short && !stop);
  });
  std::ranges::sort(trace.runs, {}, [](const RunTimes& run) { return run.to_device.start; });
  for (const auto& lane : lanes) {
    trace.launches.graph_launches += lane->counts().graph_launches;
    trace.launches.plain_launches += lane->counts().plain_launches;
  }
  return trace;
}

}  // namespace dynotune::exec
