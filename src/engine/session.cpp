#include "engine/session.h"

#include <algorithm>

#include "base/error.h"
#include "device/capture.h"
#include "onnx/segments/waits.h"

namespace dynotune {
namespace {

constexpr size_t kMostSelections = 256;
constexpr std::uintptr_t kPortAlignment = 16;

bool can_alias(const Port& input, const Port& output) {
  return input.type == output.type && input.shape == output.shape && !output.length_port &&
         !output.is_length;
}

}  // namespace

Session::Session(std::shared_ptr<Runtime> runtime)
    : runtime_(std::move(runtime)),
      backend_(runtime_->backend()),
      stream_(backend_.make_stream()),
      workspace_(*runtime_),
      handover_(backend_, workspace_) {}

const Session::Selection& Session::current() const {
  ensure(current_ != nullptr, "shapes to be selected first");
  return *current_;
}

const Port& Session::port(size_t number) const {
  const auto& [inputs, outputs] = ports();
  return number < inputs.size() ? inputs[number] : outputs[number - inputs.size()];
}

std::shared_ptr<Session::Selection> Session::selection_for(onnx::Binding request) {
  const std::string key = key_of(request);
  if (selections_.size() > kMostSelections) selections_.clear();
  std::shared_ptr<Selection>& selection = selections_[key];
  if (!selection) {
    selection = std::make_shared<Selection>(Selection{runtime_->plan_for(request)});
    selection->request = std::move(request);
    const auto& [loaded, extents] = selection->serving;
    selection->ports = {at_true_sizes(loaded->plan->inputs, extents),
                        at_true_sizes(loaded->plan->outputs, extents)};
    selection->waits = ends_in_wait(*loaded->plan);
    std::erase_if(selection->ports.inputs,
                  [](const Port& each) { return onnx::is_held(each.name); });
    if (selection->waits) selection->ports.outputs.clear();
  }
  return selection;
}

const Ports& Session::select(onnx::Binding request) {
  state().complete(request);
  const std::shared_ptr<Selection> selection = selection_for(std::move(request));
  if (selection->request.waits.empty()) {
    first_ = selection;
    earlier_.clear();
  }
  if (std::exchange(current_, selection) != selection) host_.clear();
  selected_version_ = state().version();
  aliases_.clear();
  return ports();
}

void Session::select_aliases(const std::map<size_t, size_t>& aliases) {
  onnx::Binding request = current().request;
  request.aliases.clear();
  for (const auto& [output, input] : aliases) request.aliases[port(input).name] = port(output).name;
  select(std::move(request));
  aliases_ = aliases;
}

std::vector<const Plan*> Session::plans() const {
  std::vector<const Plan*> all;
  all.reserve(earlier_.size() + 1);
  for (const auto& each : earlier_) all.push_back(each->serving.loaded->plan.get());
  all.push_back(&plan());
  return all;
}

std::vector<onnx::Binding> Session::requests() const {
  std::vector<onnx::Binding> all;
  all.reserve(earlier_.size() + 1);
  for (const auto& each : earlier_) all.push_back(each->request);
  all.push_back(current().request);
  return all;
}

const Ports& Session::find_sizes(std::span<void* const> inputs, void* stream) {
  if (!has_segments()) return ports();
  if (backend_.is_capturing(stream))
    fail<InputError>("this run cannot be captured, since the host must wait for one of its sizes");
  built_in().require_no_fault();
  current_ = first_;
  earlier_.clear();
  aliases_.clear();
  std::vector<void*> used;
  for (size_t k = 0; k < ports().inputs.size(); ++k) {
    require_address(k, inputs[k]);
    const size_t bytes = bytes_of(port(k));
    used.push_back(usable_address(k, inputs[k]));
    if (used[k] != inputs[k] && bytes > 0) backend_.copy(used[k], inputs[k], bytes, stream);
  }
  while (current_->waits) {
    auto next = selection_for(handover_.run(current_->serving, current_->request, used, stream));
    earlier_.push_back(std::exchange(current_, std::move(next)));
  }
  return ports();
}

void Session::require_address(size_t number, const void* address) const {
  if (address == nullptr && bytes_of(port(number)) > 0)
    fail<InputError>("tensor '{}' has no address", port(number).name);
}

void* Session::usable_address(size_t number, void* address) {
  const size_t bytes = bytes_of(port(number));
  const bool is_usable = bytes > 0 && backend_.is_on_device(address) &&
                         reinterpret_cast<std::uintptr_t>(address) % kPortAlignment == 0;
  return is_usable ? address : workspace_.port_copy(number, bytes);
}

void Session::launch(std::span<void* const> addresses, void* stream) {
  if (!has_segments()) return executor(stream).run(addresses, stream);
  ensure(!current().waits, "sizes to be found first");
  executor(stream).run(handover_.addresses(current().serving, addresses), stream);
}

Executor& Session::settled_executor(const Selection& selection) {
  Executor& ready = workspace_.executor(selection.serving, stream_.get());
  wait();
  return ready;
}

std::map<size_t, size_t> Session::require_usable(std::span<void* const> addresses) {
  const size_t inputs = ports().inputs.size();
  ensure(addresses.size() == port_count(), "an address for each input and output");
  stretches_.clear();
  for (size_t k = 0; k < port_count(); ++k) {
    const size_t bytes = bytes_of(port(k));
    if (bytes == 0) continue;
    require_address(k, addresses[k]);
    const auto start = reinterpret_cast<std::uintptr_t>(addresses[k]);
    stretches_.push_back({start, start + bytes, k});
  }
  // In order of address, a tensor overlaps an earlier one only if it does the farthest-reaching.
  std::ranges::sort(stretches_, {},
                    [](const Stretch& each) { return std::pair(each.start, each.port); });
  std::map<size_t, size_t> aliases;
  Stretch farthest;
  Stretch farthest_output;
  std::uintptr_t reach_of_others = 0;
  for (const Stretch& each : stretches_) {
    const bool is_output = each.port >= inputs;
    const Stretch* const before = &each == stretches_.data() ? nullptr : &each - 1;
    // It is alone with that input if the one before that ends in time.
    if (is_output && before != nullptr && before->port < inputs && before->start == each.start &&
        reach_of_others <= each.start && can_alias(port(before->port), port(each.port))) {
      aliases[each.port] = before->port;
      farthest_output = each;
      continue;
    }
    reach_of_others = farthest.end;
    if (const Stretch& other = is_output ? farthest : farthest_output; each.start < other.end) {
      fail<InputError>("output '{}' overlaps '{}'; give it a buffer of its own",
                       port(std::max(each.port, other.port)).name,
                       port(std::min(each.port, other.port)).name);
    }
    if (each.end > farthest.end) farthest = each;
    if (is_output) farthest_output = each;
  }
  return aliases;
}

void Session::enqueue(std::span<void* const> addresses, void* stream) {
  built_in().require_no_fault();
  if (backend_.is_capturing(stream)) return capture(addresses, stream);
  queue(addresses, stream);
  if (state().exists()) state().advance(current().serving);
  built_in().require_no_fault();
}

void Session::capture(std::span<void* const> addresses, void* stream) {
  const cuda::RelaxedCapture relaxed;
  if (state().exists())
    fail<InputError>("a run with state cannot be captured, since the host counts what it holds");
  workspace_.keep_for_captures();
  if (const auto aliases = require_usable(addresses); aliases != aliases_) select_aliases(aliases);
  std::vector<void*> used;
  for (size_t k = 0; k < addresses.size(); ++k) {
    used.push_back(usable_address(k, addresses[k]));
    if (used[k] != addresses[k] && bytes_of(port(k)) > 0 && !port(k).is_length) {
      fail<InputError>("to capture a run, tensor '{}' must be on the GPU and aligned to {} bytes",
                       port(k).name, kPortAlignment);
    }
  }
  workspace_.executor_to_capture(current().serving, stream).run(used, stream);
  for (size_t k = 0; k < used.size(); ++k) {
    if (port(k).is_length) backend_.copy(addresses[k], used[k], bytes_of(port(k)), stream);
  }
}

void Session::queue(std::span<void* const> addresses, void* stream) {
  if (const auto aliases = require_usable(addresses); aliases != aliases_) select_aliases(aliases);
  const size_t inputs = ports().inputs.size();
  std::vector<void*> used(addresses.begin(), addresses.end());
  bool writes_host = false;
  for (size_t k = 0; k < used.size(); ++k) {
    const size_t bytes = bytes_of(port(k));
    used[k] = aliases_.contains(k) ? used[aliases_[k]] : usable_address(k, addresses[k]);
    if (used[k] == addresses[k] || bytes == 0) continue;
    if (k < inputs) backend_.copy(used[k], addresses[k], bytes, stream);
    // Whoever wants a bounded output's length waits for it then.
    writes_host |= k >= inputs && !port(k).is_length && !backend_.is_on_device(addresses[k]);
  }
  launch(used, stream);
  for (size_t k = inputs; k < used.size(); ++k) {
    const size_t bytes = bytes_of(port(k));
    if (used[k] != addresses[k] && bytes > 0) backend_.copy(addresses[k], used[k], bytes, stream);
  }
  if (writes_host) backend_.synchronize(stream);
}

}  // namespace dynotune
