#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "device/run_order.h"
#include "dynotune/engine.h"
#include "engine/later_segments.h"
#include "engine/live_engine.h"
#include "engine/session.h"
#include "engine/shape_ranges.h"

namespace dynotune {
namespace {

/// Finds ports by name.
class PortNames {
 public:
  explicit PortNames(const std::vector<Port>& ports) {
    for (size_t k = 0; k < ports.size(); ++k) {
      names_.push_back(ports[k].name);
      positions_.emplace(ports[k].name, k);
    }
  }

  const std::vector<std::string_view>& names() const { return names_; }
  bool has(std::string_view name) const { return positions_.contains(name); }

  size_t position(std::string_view name, std::string_view kind) const {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    fail<InputError>("the engine has no {} '{}'; it has {}", kind, name, fmt::join(names_, ", "));
  }

 private:
  std::vector<std::string_view> names_;
  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace

class Context::State {
 public:
  State(std::shared_ptr<LiveEngine> engine, const std::shared_ptr<Runtime>& runtime)
      : engine_(std::move(engine)),
        session_(std::make_unique<Session>(runtime)),
        first_{runtime->image().plans[0].plan->inputs, open_outputs(runtime->image())},
        inputs_(first_.inputs),
        outputs_(first_.outputs),
        binding_(typical_request(runtime->image().plans[0].binding)),
        addresses_(first_.inputs.size() + first_.outputs.size()),
        last_run_(backend().device().kind == "cuda" ? backend().device().ordinal : -1) {}

  void set_input_shape(const std::string& name, Shape shape) {
    onnx::require_allowed_shape(
        session_->runtime().model().inputs()[inputs_.position(name, "input")], shape);
    is_selected_ &= binding_.shapes[name] == shape;
    binding_.shapes[name] = std::move(shape);
    has_sizes_ = false;
  }

  void set_input(const std::string& name, const void* address) {
    addresses_[inputs_.position(name, "input")] = const_cast<void*>(address);
    has_sizes_ = false;
  }

  void set_output(const std::string& name, void* address) {
    addresses_[first_.inputs.size() + outputs_.position(name, "output")] = address;
  }

  void set_output_allocator(std::function<void*(const TensorInfo&)> allocator) {
    allocator_ = std::move(allocator);
  }

  bool has_segments() {
    select(nullptr);
    return session_->has_segments();
  }

  void find_sizes(void* stream) {
    has_sizes_ = false;
    if (!engine_->is_latest(session_->runtime())) take_new_weights(stream);
    select(stream);
    if (!session_->has_segments()) return;
    session_->find_sizes(addresses_, stream);
    has_sizes_ = true;
  }

  TensorInfo tensor(const std::string& name) {
    const Ports& ports = select(nullptr);
    const std::vector<Port>& outputs =
        session_->has_segments() && !has_sizes_ ? first_.outputs : ports.outputs;
    if (!outputs_.has(name) && !inputs_.has(name)) {
      std::vector<std::string_view> names = outputs_.names();
      names.insert(names.end(), inputs_.names().begin(), inputs_.names().end());
      fail<InputError>("the engine has no tensor '{}'; it has {}", name, fmt::join(names, ", "));
    }
    const Port& port = outputs_.has(name) ? outputs[outputs_.position(name, "output")]
                                          : ports.inputs[inputs_.position(name, "input")];
    return {port.name, port.type, port.shape};
  }

  Shape result_shape(const std::string& name) {
    const Ports& ports = is_selected_ ? session_->ports() : select(nullptr);
    const size_t number = outputs_.position(name, "output");
    if (ports.outputs.empty()) return first_.outputs[number].shape;
    const Port& port = ports.outputs[number];
    Shape shape = port.shape;
    if (!port.length_port) return shape;
    last_run_.wait_on_host();
    built_in().require_no_fault();
    shape[port.length_axis] =
        std::clamp<std::int64_t>(*length_at(*port.length_port), 0, shape[port.length_axis]);
    return shape;
  }

  void enqueue(void* stream) {
    const bool had_sizes = has_sizes_;
    if (!had_sizes) find_sizes(stream);
    if (std::exchange(has_sizes_, false) && !had_sizes && !allocator_) {
      fail<InputError>(
          "only a run can tell the size of output '{}': call find_sizes() before each enqueue(), "
          "or set an output allocator",
          first_.outputs[0].name);
    }
    const std::vector<Port>& outputs = session_->ports().outputs;
    const bool has_lengths = outputs.size() > first_.outputs.size();
    if (!allocator_ && !has_lengths) return session_->enqueue(addresses_, stream);

    std::vector<void*> addresses = addresses_;
    addresses.resize(first_.inputs.size() + outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Port& port = outputs[k];
      void*& address = addresses[first_.inputs.size() + k];
      if (port.is_length) {
        address = length_at(k);
      } else if (allocator_) {
        address = allocator_({port.name, port.type, port.shape});
      }
    }
    session_->enqueue(addresses, stream);
    if (has_lengths) last_run_.note_queued(stream);
  }

  Backend& backend() const { return session_->runtime().backend(); }
  BuiltInStates& built_in() { return session_->built_in(); }
  StateStore& states() { return session_->state(); }
  LaunchCounts counts() const {
    const auto [graphs, plain] = session_->counts();
    return {earlier_counts_.graph_launches + graphs, earlier_counts_.plain_launches + plain};
  }

 private:
  /// For the output of that number, which is a length. Pinned, so that a copy to it need not wait.
  std::int64_t* length_at(size_t output) {
    const size_t count = first_.outputs.size();
    if (!lengths_) {
      lengths_ = backend().allocate_mapped(count * sizeof(std::int64_t));
      std::fill_n(static_cast<std::int64_t*>(lengths_.get()), count, 0);
    }
    return static_cast<std::int64_t*>(lengths_.get()) + (output - count);
  }

  void take_new_weights(void* stream) {
    backend().synchronize(stream);
    built_in().require_no_fault();
    auto next = std::make_unique<Session>(engine_->runtime());
    next->state().copy_from(states(), stream);
    next->built_in().take_noise_from(built_in(), stream);
    earlier_counts_ = counts();
    if (session_->is_captured()) captured_.push_back(std::move(session_));
    session_ = std::move(next);
    is_selected_ = false;
  }

  const Ports& select(void* stream) {
    for (auto& [name, value] : binding_.values) {
      const void* address = addresses_[inputs_.position(name, "input")];
      const Tensor now(value.type(), binding_.shapes[name]);
      if (now.count() > 0) {
        if (backend().is_capturing(stream))
          fail<InputError>("this run cannot be captured, since input '{}' decides a shape", name);
        if (address == nullptr)
          fail<InputError>("input '{}' decides a shape, and has no address yet", name);
        backend().copy(now.mutable_data(), address, now.bytes().size(), stream);
        backend().synchronize(stream);
      }
      is_selected_ &= now.bytes() == value.bytes();
      value = now;
    }
    if (!is_selected_ || session_->is_stale()) {
      has_sizes_ = false;
      session_->select(binding_);
    }
    is_selected_ = true;
    return session_->ports();
  }

  std::shared_ptr<LiveEngine> engine_;
  std::unique_ptr<Session> session_;
  /// Those before a refit that graphs of the caller's still use.
  std::vector<std::unique_ptr<Session>> captured_;
  LaunchCounts earlier_counts_;
  /// The model's ports, in the order that plans have them.
  Ports first_;
  PortNames inputs_;
  PortNames outputs_;
  onnx::Binding binding_;
  bool is_selected_ = false;
  std::vector<void*> addresses_;
  /// find_sizes() has started a run that enqueue() has not ended.
  bool has_sizes_ = false;
  std::function<void*(const TensorInfo&)> allocator_;
  DeviceMemory lengths_;
  /// The last that writes lengths. It waits for that before they are freed.
  cuda::RunOrder last_run_;
};

Context::Context(const Engine& engine)
    : state_(std::make_unique<State>(engine.live(), engine.runtime())) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

void Context::set_input_shape(const std::string& name, Shape shape) {
  state_->set_input_shape(name, std::move(shape));
}

void Context::set_input(const std::string& name, const void* address) {
  state_->set_input(name, address);
}

void Context::set_output(const std::string& name, void* address) {
  state_->set_output(name, address);
}

void Context::set_output_allocator(std::function<void*(const TensorInfo&)> allocator) {
  state_->set_output_allocator(std::move(allocator));
}

bool Context::has_segments() { return state_->has_segments(); }

void Context::find_sizes(void* stream) { state_->find_sizes(stream); }

TensorInfo Context::tensor(const std::string& name) { return state_->tensor(name); }

Shape Context::result_shape(const std::string& name) { return state_->result_shape(name); }

void Context::enqueue(void* stream) { state_->enqueue(stream); }

void Context::synchronize(void* stream) {
  state_->backend().synchronize(stream);
  state_->built_in().require_no_fault();
}

void Context::seed(std::uint64_t seed) { state_->built_in().seed(seed); }

void Context::reset(void* stream) { state_->states().reset(stream); }

std::int64_t Context::state_length() const { return state_->states().length(); }

void Context::truncate_state(std::int64_t length) { state_->states().truncate(length); }

TensorInfo Context::state(const std::string& name) const {
  const StateStore& states = state_->states();
  return {name, states.spec(name).input.type, states.shape(name)};
}

void Context::read_state(const std::string& name, void* address, void* stream) const {
  const Tensor tensor = state_->states().read(name, stream);
  if (tensor.count() == 0) return;
  if (address == nullptr) fail<InputError>("state '{}' has no address to be read to", name);
  state_->backend().copy(address, tensor.data(), tensor.bytes().size(), stream);
  state_->backend().synchronize(stream);
}

void Context::set_state(const std::string& name, const Shape& shape, const void* address,
                        void* stream) {
  const onnx::TensorSpec& input = state_->states().spec(name).input;
  onnx::require_allowed_shape(input, shape);
  const Tensor tensor(input.type, shape);
  if (tensor.count() > 0) {
    if (address == nullptr) fail<InputError>("state '{}' has no address to be set from", name);
    state_->backend().copy(tensor.mutable_data(), address, tensor.bytes().size(), stream);
    state_->backend().synchronize(stream);
  }
  state_->states().write(name, tensor, stream);
}

std::int64_t Context::graph_launches() const { return state_->counts().graph_launches; }

std::int64_t Context::plain_launches() const { return state_->counts().plain_launches; }

}  // namespace dynotune
