// A Session's runs on buffers of its own: of host tensors, and again for timing.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/sequences.h"
#include "engine/session.h"
#include "ir/evaluate.h"
#include "onnx/samples.h"
#include "onnx/segments/waits.h"

namespace dynotune {

void Session::start_state(const TensorMap& inputs) {
  if (starts_afresh(inputs)) state().reset(stream_.get());
  for (const TensorMap& step : earlier_steps(inputs)) run(step);
  for (const auto& [name, tensor] : inputs) {
    if (runtime_->model().state()->find(name) != nullptr)
      state().write(name, tensor, stream_.get());
  }
  for (const auto& [name, tensor] : inputs) {
    if (name.starts_with(onnx::kLengthPrefix)) state().assume_length(name, tensor.count());
  }
}

void Session::add_results() {
  for (size_t k = host_.size(); k < port_count(); ++k)
    host_.emplace_back(port(k).type, port(k).shape);
}

void Session::load(const TensorMap& inputs) {
  if (!state().exists() || starts_afresh(inputs)) built_in().seed(0);
  if (state().exists()) start_state(inputs);
  const Ports& selected = select(onnx::binding_of(runtime_->model(), inputs));
  host_.clear();
  for (const Port& port : selected.inputs) {
    host_.push_back(inputs.at(port.name));
    ensure(host_.back().type() == port.type, "inputs in the model's types");
  }
  upload(0, selected.inputs.size());
  if (has_segments()) find_sizes(last_run_buffers(), stream_.get());
}

void Session::upload(size_t first_port, size_t end_port) {
  const std::vector<void*> buffers = last_run_buffers();
  for (size_t k = first_port; k < end_port; ++k) {
    if (host_[k].count() > 0)
      backend_.copy(buffers[k], host_[k].data(), host_[k].bytes().size(), stream_.get());
  }
}

void Session::download_results() {
  const std::vector<void*> buffers = last_run_buffers();
  for (size_t k = ports().inputs.size(); k < buffers.size(); ++k) {
    if (host_[k].count() > 0)
      backend_.copy(host_[k].mutable_data(), buffers[k], host_[k].bytes().size(), stream_.get());
  }
}

TensorMap Session::run(const TensorMap& inputs) {
  load(inputs);
  add_results();
  // All ones is NaN in every float type.
  for (const Tensor& poison : std::span(host_).subspan(ports().inputs.size())) {
    if (poison.count() > 0) std::memset(poison.mutable_data(), 0xff, poison.bytes().size());
  }
  upload(ports().inputs.size(), port_count());
  launch(last_run_buffers(), stream_.get());
  download_results();
  wait();
  if (state().exists()) state().advance(current().serving);
  built_in().require_no_fault();

  TensorMap outputs;
  // Calibration and probes add outputs to every segment.
  for (const auto& segment : earlier_) {
    for (const Port& port : segment->serving.loaded->plan->outputs) {
      if (!onnx::is_handed_over(port.name)) outputs[port.name] = handed_over(port.name);
    }
  }
  const Ports& selected = ports();
  const std::span<Tensor> results = std::span(host_).subspan(selected.inputs.size());
  for (size_t k = 0; k < results.size(); ++k) {
    const Port& port = selected.outputs[k];
    if (port.is_length) continue;
    outputs[port.name] = port.length_port ? ir::cut_to_length(results[k], port.length_axis,
                                                              results[*port.length_port].integer(0))
                                          : results[k];
  }
  return outputs;
}

std::vector<void*> Session::last_run_buffers() {
  ensure(current_ != nullptr && host_.size() >= ports().inputs.size(), "a run to repeat");
  std::vector<void*> buffers(port_count());
  for (size_t k = 0; k < buffers.size(); ++k)
    buffers[k] = workspace_.port_copy(k, bytes_of(port(k)));
  return buffers;
}

/// By the host's clock, since the waits count too.
std::vector<double> Session::time_segments(int runs, bool include_transfers) {
  std::vector<double> milliseconds;
  wait();
  for (int run = 0; run < runs; ++run) {
    const Stopwatch watch;
    if (include_transfers) upload(0, ports().inputs.size());
    replay(1);
    if (include_transfers) {
      host_.resize(ports().inputs.size());
      add_results();
      download_results();
    }
    wait();
    milliseconds.push_back(watch.milliseconds());
  }
  return milliseconds;
}

std::vector<double> Session::time(int runs, bool include_transfers) {
  if (has_segments()) return time_segments(runs, include_transfers);
  if (!include_transfers) return settled_executor(current()).time(last_run_buffers(), runs, false);
  add_results();
  std::vector<Tensor> own;
  std::vector<void*> addresses;
  for (const Tensor& tensor : host_) {
    addresses.push_back(own.emplace_back(tensor.type(), tensor.shape()).mutable_data());
    std::ranges::copy(tensor.bytes(), static_cast<char*>(addresses.back()));
  }
  std::vector<double> milliseconds;
  for (int run = 0; run < runs; ++run) {
    const Stopwatch watch;
    queue(addresses, stream_.get());
    milliseconds.push_back(watch.milliseconds());
  }
  return milliseconds;
}

void Session::replay(int runs) {
  std::vector<void*> buffers = last_run_buffers();
  for (int run = 0; run < runs; ++run) {
    if (has_segments()) {
      // Noise may decide the sizes.
      built_in().seed(0);
      find_sizes(buffers, stream_.get());
      buffers = last_run_buffers();
    }
    launch(buffers, stream_.get());
  }
}

void Session::wait() { backend_.synchronize(stream_.get()); }

std::vector<double> Session::profile() {
  const std::vector<void*> buffers = last_run_buffers();
  std::vector<double> milliseconds;
  // From the last, while each still has what those before it handed over: their noise goes on.
  for (size_t k = earlier_.size() + 1; k-- > 0;) {
    const Selection& segment = k < earlier_.size() ? *earlier_[k] : current();
    const std::vector<double> own =
        settled_executor(segment).profile(handover_.addresses(segment.serving, buffers));
    milliseconds.insert(milliseconds.begin(), own.begin(), own.end());
  }
  if (has_segments()) replay(1);
  return milliseconds;
}

size_t Session::device_bytes() const {
  size_t constants = 0;
  size_t own = 0;
  for (const Plan* each : plans()) {
    constants += each->constant_bytes();
    own = std::max(own, each->context_bytes());
  }
  return constants + own;
}

}  // namespace dynotune
