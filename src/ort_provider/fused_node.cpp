#include "ort_provider/fused_node.h"

#include <algorithm>

#include "device/cuda_handles.h"
#include "engine/session.h"
#include "engine/shape_ranges.h"
#include "onnx/document.h"

namespace dynotune::ort {
namespace {

/// For each of `specs` that the node has, its place among `values`, all of which need one.
std::map<std::string, size_t> positions_of(const Values& values,
                                           const std::vector<onnx::TensorSpec>& specs,
                                           const Entries& renamed, const BuiltWeights& weights) {
  std::map<std::string, size_t> places;
  for (size_t k = 0; k < values.size(); ++k) places[name_of(values[k])] = k;
  std::map<std::string, size_t> positions;
  std::vector<bool> is_matched(values.size());
  for (const onnx::TensorSpec& spec : specs) {
    const auto place = places.find(renamed.contains(spec.name) ? renamed.at(spec.name) : spec.name);
    if (place == places.end()) continue;
    const DType type = onnx::element_type(element_code(values[place->second]));
    if (type != spec.type) {
      fail<InputError>("'{}' is {} in the model and {} in the engine", spec.name,
                       dynotune::name_of(type), dynotune::name_of(spec.type));
    }
    positions[spec.name] = place->second;
    is_matched[place->second] = true;
  }
  for (const auto& [name, place] : places) {
    if (!is_matched[place] && !weights.has(name))
      fail<InputError>("the engine has no tensor '{}', which the model has", name);
  }
  return positions;
}

void require_unread(const Plan& plan, const std::string& input) {
  const int buffer = std::ranges::find(plan.inputs, input, &Port::name)->buffer;
  const auto reads = [&](const Step& step) {
    return std::ranges::count(step.arguments, buffer, &Argument::buffer) > 0;
  };
  if (std::ranges::none_of(plan.steps, reads)) return;
  fail<InputError>(
      "ONNX Runtime does not pass '{}' to the engine that reads it. It leaves out inputs that "
      "only subgraphs read, and renames tensors of models precompiled by release 0.1.0",
      input);
}

/// It waits for the default stream, on which PyTorch and CuPy write the tensors that they bind.
cuda::Stream make_blocking_stream(const DeviceInfo& device) {
  if (device.kind != "cuda") return nullptr;
  const cuda::ContextScope scope(device.ordinal);
  CUstream stream = nullptr;
  CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  return cuda::Stream(stream);
}

void* output_address(OrtKernelContext* context, size_t position, const Shape& shape) {
  OrtValue* value = nullptr;
  check(api().KernelContext_GetOutput(context, position, shape.data(), shape.size(), &value));
  void* address = nullptr;
  check(api().GetTensorMutableData(value, &address));
  return address;
}

}  // namespace

/// What one run at a time needs: a session with its graphs, and a stream.
class FusedNode::Lane {
 public:
  explicit Lane(FusedNode& node)
      : node_(node),
        backend_(*node.backend_),
        own_stream_(node.stream_ ? nullptr : make_blocking_stream(backend_.device())),
        stream_(node.stream_.value_or(own_stream_.get())) {}

  void run(OrtKernelContext* context) {
    read_inputs(context);
    if (!is_selected_) select(context);
    const Ports& ports = session_->ports();
    addresses_.clear();
    for (const Port& port : ports.inputs) {
      const auto given = given_.find(port.name);
      addresses_.push_back(given != given_.end() ? const_cast<void*>(given->second) : spare(port));
    }
    if (session_->has_segments() || std::ranges::any_of(ports.outputs, &Port::is_length))
      return run_through_host(context);
    for (const Port& port : ports.outputs) {
      const auto wanted = node_.outputs_.find(port.name);
      addresses_.push_back(wanted != node_.outputs_.end()
                               ? output_address(context, wanted->second, port.shape)
                               : spare(port));
    }
    session_->enqueue(addresses_, stream_);
    backend_.synchronize(stream_);
  }

 private:
  Tensor on_host(DType type, const Shape& shape, const void* address) {
    Tensor tensor(type, shape);
    if (tensor.count() == 0) return tensor;
    backend_.copy(tensor.mutable_data(), address, tensor.bytes().size(), stream_);
    backend_.synchronize(stream_);
    return tensor;
  }

  void read_inputs(OrtKernelContext* context) {
    for (const onnx::TensorSpec& input : node_.model_->inputs()) {
      const auto position = node_.inputs_.find(input.name);
      if (position == node_.inputs_.end()) continue;
      const OrtValue* value = nullptr;
      check(api().KernelContext_GetInput(context, position->second, &value));
      const TensorView view(value);
      given_[input.name] = view.data;
      Shape& shape = binding_.shapes[input.name];
      if (!std::ranges::equal(shape, view.shape)) {
        is_selected_ = false;
        shape.assign(view.shape.begin(), view.shape.end());
      }
      if (!input.feeds_shape) continue;
      const Tensor now = on_host(input.type, shape, view.data);
      is_selected_ &= std::exchange(binding_.values[input.name], now).bytes() == now.bytes();
    }
  }

  void select(OrtKernelContext* context) {
    if (!session_) {
      const std::scoped_lock lock(node_.starting_);
      if (!node_.runtime_) {
        node_.weights_.require_unchanged(context, backend_);
        node_.runtime_ = node_.source_(binding_);
      }
      session_.emplace(node_.runtime_).keep_noise_fresh();
    }
    // ONNX Runtime passes no input whose elements are never read; a whole model's engine has those.
    const onnx::Binding built = typical_request(session_->runtime().image().plans[0].binding);
    binding_.shapes.insert(built.shapes.begin(), built.shapes.end());
    binding_.values.insert(built.values.begin(), built.values.end());
    session_->select(binding_);
    spare_inputs_.clear();
    spare_outputs_.clear();
    is_selected_ = true;
  }

  /// Memory for a tensor that the engine has and the node does not.
  void* spare(const Port& port) {
    const bool is_input = addresses_.size() < session_->ports().inputs.size();
    DeviceMemory& memory = (is_input ? spare_inputs_ : spare_outputs_)[port.name];
    if (memory) return memory.get();
    if (is_input) require_unread(session_->plan(), port.name);
    memory = backend_.allocate(bytes_of(port));
    return memory.get();
  }

  /// A size that depends on data must be known before ONNX Runtime allocates it.
  void run_through_host(OrtKernelContext* context) {
    TensorMap inputs = binding_.values;
    const std::vector<Port>& ports = session_->ports().inputs;
    for (size_t k = 0; k < ports.size(); ++k)
      inputs.try_emplace(ports[k].name, on_host(ports[k].type, ports[k].shape, addresses_[k]));
    const TensorMap outputs = session_->run(inputs);
    for (const Plan* segment : session_->plans()) {
      for (const auto& [name, memory] : spare_inputs_) require_unread(*segment, name);
    }
    for (const auto& [name, position] : node_.outputs_) {
      const Tensor& tensor = outputs.at(name);
      void* address = output_address(context, position, tensor.shape());
      if (tensor.count() > 0) backend_.copy(address, tensor.data(), tensor.bytes().size(), stream_);
    }
    backend_.synchronize(stream_);
  }

  FusedNode& node_;
  Backend& backend_;
  cuda::Stream own_stream_;
  void* stream_;
  std::optional<Session> session_;
  onnx::Binding binding_;
  bool is_selected_ = false;
  std::map<std::string, const void*> given_;
  std::map<std::string, DeviceMemory> spare_inputs_;
  std::map<std::string, DeviceMemory> spare_outputs_;
  std::vector<void*> addresses_;
};

FusedNode::FusedNode(const OrtNode* node, const Entries& renamed, BuiltWeights weights,
                     std::shared_ptr<const onnx::Model> model, std::shared_ptr<Backend> backend,
                     EngineSource source, std::optional<void*> stream)
    : OrtNodeComputeInfo{},
      weights_(std::move(weights)),
      model_(std::move(model)),
      backend_(std::move(backend)),
      source_(std::move(source)),
      stream_(stream),
      inputs_(positions_of(inputs_of(node), model_->inputs(), renamed, weights_)),
      outputs_(positions_of(outputs_of(node), model_->outputs(), renamed, weights_)) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<FusedNode*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

FusedNode::~FusedNode() = default;

void FusedNode::compute(OrtKernelContext* context) {
  std::unique_lock lock(idle_mutex_);
  std::unique_ptr<Lane> lane;
  if (!idle_.empty()) {
    lane = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!lane) lane = std::make_unique<Lane>(*this);
  lane->run(context);
  lock.lock();
  idle_.push_back(std::move(lane));
}

}  // namespace dynotune::ort
