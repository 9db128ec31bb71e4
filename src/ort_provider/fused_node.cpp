#include "ort_provider/fused_node.h"

#include <algorithm>

#include "device/cuda_handles.h"
#include "engine/session.h"
#include "engine/shape_ranges.h"
#include "ir/evaluate.h"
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
    addresses_.clear();
    for (const Port& port : session_->ports().inputs) {
      const auto given = given_.find(port.name);
      addresses_.push_back(given != given_.end() ? const_cast<void*>(given->second) : spare(port));
    }
    const std::vector<Port>& outputs = session_->find_sizes(addresses_, stream_).outputs;
    require_absent_inputs_unread();
    lengths_.resize(outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k)
      addresses_.push_back(outputs[k].is_length ? &lengths_[k] : place_for(outputs[k], context));
    session_->enqueue(addresses_, stream_);
    backend_.synchronize(stream_);
    session_->built_in().require_no_fault();
    deliver_bounded_outputs(context);
  }

 private:
  struct Spare {
    DeviceMemory memory;
    size_t bytes = 0;
  };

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

  TensorMap inputs_on_host() {
    TensorMap inputs;
    for (const onnx::TensorSpec& input : node_.model_->inputs())
      inputs[input.name] =
          on_host(input.type, binding_.shapes.at(input.name), given_.at(input.name));
    return inputs;
  }

  void select(OrtKernelContext* context) {
    if (!session_) {
      const std::scoped_lock lock(node_.starting_);
      if (!node_.runtime_) {
        node_.weights_.require_unchanged(context, backend_);
        node_.runtime_ = node_.source_({binding_, [this] { return inputs_on_host(); }});
      }
      session_.emplace(node_.runtime_);
    }
    // ONNX Runtime passes no input whose elements are never read; a whole model's engine has those.
    const onnx::Binding built = typical_request(session_->runtime().image().plans[0].binding);
    binding_.shapes.insert(built.shapes.begin(), built.shapes.end());
    binding_.values.insert(built.values.begin(), built.values.end());
    session_->select(binding_);
    is_selected_ = true;
  }

  /// Memory of our own, for a tensor that the node lacks or cannot allocate yet.
  void* spare(const Port& port) {
    Spare& held = spares_[port.name];
    if (const size_t bytes = bytes_of(port); bytes > held.bytes)
      held = {backend_.allocate(bytes), bytes};
    return held.memory.get();
  }

  void require_absent_inputs_unread() const {
    if (given_.size() == session_->ports().inputs.size()) return;
    for (const Port& port : session_->ports().inputs) {
      if (given_.contains(port.name)) continue;
      for (const Plan* segment : session_->plans()) require_unread(*segment, port.name);
    }
  }

  void* place_for(const Port& output, OrtKernelContext* context) {
    const auto wanted = node_.outputs_.find(output.name);
    return wanted == node_.outputs_.end() || output.length_port
               ? spare(output)
               : output_address(context, wanted->second, output.shape);
  }

  /// ONNX Runtime can allocate these only once their lengths are known.
  void deliver_bounded_outputs(OrtKernelContext* context) {
    std::vector<Tensor> staged;
    bool has_copied = false;
    for (const Port& port : session_->ports().outputs) {
      if (!port.length_port || !node_.outputs_.contains(port.name)) continue;
      Shape shape = port.shape;
      std::int64_t& length = shape[port.length_axis];
      length = std::clamp<std::int64_t>(lengths_[*port.length_port], 0, length);
      void* target = output_address(context, node_.outputs_.at(port.name), shape);
      if (element_count(shape) == 0) continue;
      const void* source = spare(port);
      // What is kept of it lies in one piece, unless there are several rows before that axis.
      if (element_count(Shape(shape.begin(), shape.begin() + port.length_axis)) > 1) {
        const Tensor whole = on_host(port.type, port.shape, source);
        source = staged.emplace_back(ir::cut_to_length(whole, port.length_axis, length)).data();
      }
      backend_.copy(target, source, element_count(shape) * size_of(port.type), stream_);
      has_copied = true;
    }
    if (has_copied) backend_.synchronize(stream_);
  }

  FusedNode& node_;
  Backend& backend_;
  cuda::Stream own_stream_;
  void* stream_;
  std::optional<Session> session_;
  onnx::Binding binding_;
  bool is_selected_ = false;
  std::map<std::string, const void*> given_;
  std::map<std::string, Spare> spares_;
  std::vector<void*> addresses_;
  /// By output, for those that are lengths.
  std::vector<std::int64_t> lengths_;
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
