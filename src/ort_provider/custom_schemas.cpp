#include "ort_provider/custom_schemas.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include "base/log.h"
#include "onnx/custom/descriptions.h"
#include "onnx/document.h"
#include "ort_provider/model_writer.h"
#include "ort_provider/options.h"

namespace dynotune::ort {
namespace {

using Dimensions = std::vector<onnx::Dimension>;

/// The reference's results when each dynamic dimension of `inputs` has the size that `size_of_name`
/// gives. Nothing if it cannot take those.
std::optional<ir::Graph> lowered_at(
    const onnx::Model& model, const std::vector<Dimensions>& inputs,
    const std::function<std::int64_t(const std::string&)>& size_of_name) {
  onnx::Binding binding;
  for (size_t k = 0; k < inputs.size(); ++k) {
    Shape& shape = binding.shapes[model.inputs()[k].name];
    for (const auto& [size, name] : inputs[k]) shape.push_back(size ? *size : size_of_name(name));
  }
  try {
    return model.lower(binding);
  } catch (const InputError& error) {
    log_debug("no shapes for ONNX Runtime: {}", error.what());
    return std::nullopt;
  }
}

/// The reference is lowered at two sets of sizes. An axis that keeps its size is fixed, and one
/// that follows a named dimension has its name.
std::vector<onnx::TensorSpec> inferred_outputs(const onnx::Model& model,
                                               const std::vector<Dimensions>& inputs) {
  std::map<std::string, std::int64_t> trial_sizes;
  for (const Dimensions& input : inputs) {
    for (const auto& [size, name] : input) {
      if (!size) trial_sizes.emplace(name, 16 * (std::ssize(trial_sizes) + 2));
    }
  }
  auto once = lowered_at(model, inputs, [&](const auto& name) { return trial_sizes[name]; });
  auto twice = lowered_at(model, inputs, [&](const auto& name) { return 2 * trial_sizes[name]; });
  if (!once || !twice) {
    // Dimensions of different names may have to be equal.
    trial_sizes.clear();
    once = lowered_at(model, inputs, [](const auto&) { return 32; });
    twice = lowered_at(model, inputs, [](const auto&) { return 64; });
  }
  if (!once || !twice) return {};
  static std::atomic<int> unnamed = 0;
  std::vector<onnx::TensorSpec> outputs;
  for (size_t k = 0; k < model.outputs().size(); ++k) {
    const ir::Output& output = once->outputs()[k];
    const Shape small = once->shape(output.value);
    const Shape large = twice->shape(twice->outputs()[k].value);
    if (output.length || small.size() != large.size()) return {};
    Dimensions dimensions(small.size());
    for (size_t axis = 0; axis < small.size(); ++axis) {
      const auto followed = std::ranges::find_if(trial_sizes, [&](const auto& each) {
        return !each.first.empty() && each.second == small[axis] && 2 * each.second == large[axis];
      });
      if (small[axis] == large[axis]) {
        dimensions[axis].size = small[axis];
      } else {
        dimensions[axis].name =
            followed != trial_sizes.end() ? followed->first : fmt::format("dynotune_{}", ++unnamed);
      }
    }
    outputs.push_back({output.name, once->type(output.value), dimensions});
  }
  return outputs;
}

void set_output(const OrtShapeInferContext* context, size_t position,
                const onnx::TensorSpec& output) {
  OrtTensorTypeAndShapeInfo* made = nullptr;
  check(api().CreateTensorTypeAndShapeInfo(&made));
  const Held<OrtTensorTypeAndShapeInfo> info(made, api().ReleaseTensorTypeAndShapeInfo);
  Shape sizes;
  std::vector<const char*> names;
  const Dimensions dimensions = output.dimensions.value_or(Dimensions());
  for (const auto& [size, name] : dimensions) {
    sizes.push_back(size.value_or(-1));
    names.push_back(name.c_str());
  }
  check(api().SetTensorElementType(
      made, static_cast<ONNXTensorElementDataType>(onnx::type_code(output.type))));
  check(api().SetDimensions(made, sizes.data(), sizes.size()));
  check(api().SetSymbolicDimensions(made, names.data(), names.size()));
  // It fails for an output that the node leaves out, and there is no asking how many it has.
  api().ReleaseStatus(api().ShapeInferContext_SetOutputTypeShape(context, position, made));
}

/// Takes any inputs, outputs and attributes: the importer checks them, with better messages.
class CustomSchema : public OrtCustomOp {
 public:
  CustomSchema(const Json& description, Json operators)
      : OrtCustomOp{},
        name_(description.at("name")),
        signature_(onnx::signature_of(description)),
        operators_(std::move(operators)) {
    version = kApiVersion;
    GetName = [](const OrtCustomOp* op) { return own(op).name_.c_str() + own(op).type_start(); };
    GetExecutionProviderType = [](const OrtCustomOp*) { return kProviderName; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
    GetInputType = GetOutputType = [](const OrtCustomOp*, size_t) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
    GetVariadicInputHomogeneity =
        GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    InferOutputShapeFn = [](const OrtCustomOp* op, OrtShapeInferContext* context) {
      return guarded([&] { own(op).infer(context); });
    };
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo*, void**) {
      return status_of(InputError("only Dynotune can run " + own(op).name_));
    };
    KernelDestroy = [](void*) {};
  }

  std::string domain() const { return name_.substr(0, std::max<size_t>(type_start(), 1) - 1); }

 private:
  static const CustomSchema& own(const OrtCustomOp* op) {
    return *static_cast<const CustomSchema*>(op);
  }
  size_t type_start() const { return name_.rfind('.') + 1; }

  /// Where this sets nothing, ONNX Runtime goes by what the model declares.
  void infer(const OrtShapeInferContext* context) const {
    LoneNode node{.op = name_, .outputs = signature_.outputs};
    std::vector<Dimensions> inputs;
    for (size_t k = 0; k < get(api().ShapeInferContext_GetInputCount, context); ++k) {
      OrtTensorTypeAndShapeInfo* info = nullptr;
      check(api().ShapeInferContext_GetInputTypeShape(context, k, &info));
      node.input_codes.push_back(get(api().GetTensorElementType, info));
      inputs.push_back(dimensions_of(info));
    }
    // An unknown rank looks like a scalar here.
    if (inputs.empty() || inputs[0].empty()) return;
    for (const std::string& name : signature_.attributes) {
      const OrtOpAttr* attribute = nullptr;
      api().ReleaseStatus(api().ShapeInferContext_GetAttribute(context, name.c_str(), &attribute));
      if (attribute != nullptr) node.attributes[name] = attribute;
    }
    const auto outputs = inferred_outputs(*model_of(node, operators_), inputs);
    for (size_t k = 0; k < outputs.size(); ++k) set_output(context, k, outputs[k]);
  }

  std::string name_;
  onnx::CustomSignature signature_;
  Json operators_;
};

}  // namespace

void declare_custom_operators(OrtSessionOptions* session) {
  const Held<OrtKeyValuePairs> configuration(get(api().GetSessionOptionsConfigEntries, session),
                                             api().ReleaseKeyValuePairs);
  const Json operators = operators_in(entries_of(configuration.get()));
  if (operators.empty()) {
    fail<InputError>(
        "add the provider, with its option 'operators', before registering this library's custom "
        "operators");
  }
  // ONNX Runtime never says when it is done with these, so they stay, one set for each description.
  struct Declared {
    std::list<CustomSchema> schemas;
    std::map<std::string, OrtCustomOpDomain*> domains;
  };
  static std::mutex mutex;
  static auto& all = *new std::map<std::string, Declared>;
  const std::scoped_lock lock(mutex);
  Declared& declared = all[to_text(operators)];
  for (size_t k = declared.schemas.size(); k < operators.size(); ++k) {
    const CustomSchema& schema = declared.schemas.emplace_back(operators[k], operators);
    OrtCustomOpDomain*& domain = declared.domains[schema.domain()];
    if (domain == nullptr) check(api().CreateCustomOpDomain(schema.domain().c_str(), &domain));
    check(api().CustomOpDomain_Add(domain, &schema));
  }
  for (const auto& [name, domain] : declared.domains)
    check(api().AddCustomOpDomain(session, domain));
}

}  // namespace dynotune::ort
