#include "ort_provider/graph_view.h"

#include <algorithm>

#include "onnx/document.h"

namespace dynotune::ort {
namespace {

const OrtTensorTypeAndShapeInfo* tensor_info(const OrtValueInfo* value) {
  const OrtTypeInfo* type = nullptr;
  // It fails for a value whose type could not be inferred.
  const Held<OrtStatus> failure(api().GetValueInfoTypeInfo(value, &type), api().ReleaseStatus);
  if (failure || type == nullptr || get(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    return nullptr;
  return get(api().CastTypeInfoToTensorInfo, type);
}

}  // namespace

Nodes nodes_of(const OrtGraph* graph) {
  return list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

Values inputs_of(const OrtGraph* graph) {
  return list(api().Graph_GetNumInputs, api().Graph_GetInputs, graph);
}

Values outputs_of(const OrtGraph* graph) {
  return list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph);
}

fs::path path_of(const OrtGraph* graph) {
  const char* path = get(api().Graph_GetModelPath, graph);
  return path != nullptr ? path : "";
}

Values inputs_of(const OrtNode* node) {
  return list(api().Node_GetNumInputs, api().Node_GetInputs, node);
}

Values outputs_of(const OrtNode* node) {
  return list(api().Node_GetNumOutputs, api().Node_GetOutputs, node);
}

Values all_inputs_of(const OrtNode* node) {
  Values inputs = list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
  std::ranges::copy(inputs_of(node), std::back_inserter(inputs));
  std::erase(inputs, nullptr);
  return inputs;
}

std::map<std::string, const OrtGraph*> subgraphs_of(const OrtNode* node) {
  std::vector<const OrtGraph*> graphs(get(api().Node_GetNumSubgraphs, node));
  std::vector<const char*> names(graphs.size());
  if (!graphs.empty())
    check(api().Node_GetSubgraphs(node, graphs.data(), graphs.size(), names.data()));
  std::map<std::string, const OrtGraph*> named;
  for (size_t k = 0; k < graphs.size(); ++k) named[names[k]] = graphs[k];
  return named;
}

std::string operator_of(const OrtNode* node) {
  const std::string domain = get(api().Node_GetDomain, node);
  return (domain.empty() || domain == "ai.onnx" ? "" : domain + ".") +
         get(api().Node_GetOperatorType, node);
}

std::string name_of(const OrtNode* node) {
  const std::string name = get(api().Node_GetName, node);
  return name.empty() ? fmt::format("{}_{}", operator_of(node), get(api().Node_GetId, node)) : name;
}

std::string name_of(const OrtValueInfo* value) {
  return value != nullptr ? get(api().GetValueInfoName, value) : "";
}

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const OrtValueInfo* value : values) names.push_back(name_of(value));
  return names;
}

bool is_constant(const OrtValueInfo* value) {
  return get(api().ValueInfo_IsConstantInitializer, value);
}

int element_code(const OrtValueInfo* value) {
  const OrtTensorTypeAndShapeInfo* info = tensor_info(value);
  return info != nullptr ? get(api().GetTensorElementType, info) : 0;
}

std::vector<onnx::Dimension> dimensions_of(const OrtTensorTypeAndShapeInfo* info) {
  const Shape sizes = list(api().GetDimensionsCount, api().GetDimensions, info);
  const auto names = list(api().GetDimensionsCount, api().GetSymbolicDimensions, info);
  std::vector<onnx::Dimension> dimensions(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] >= 0) {
      dimensions[axis].size = sizes[axis];
    } else if (names[axis] != nullptr) {
      dimensions[axis].name = names[axis];
    }
  }
  return dimensions;
}

std::optional<onnx::TensorSpec> spec_of(const OrtValueInfo* value) {
  onnx::TensorSpec spec{.name = name_of(value)};
  try {
    spec.type = onnx::element_type(element_code(value));
  } catch (const InputError&) {
    return std::nullopt;
  }
  const OrtTensorTypeAndShapeInfo* info = tensor_info(value);
  if (api().TensorTypeAndShape_HasShape(info)) spec.dimensions = dimensions_of(info);
  return spec;
}

SharedBytes read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t size = 0;
  // With no room it fails, and tells how much is needed.
  const Held<OrtStatus> sizing(api().ReadOpAttr(attribute, type, nullptr, 0, &size),
                               api().ReleaseStatus);
  const Tensor bytes(DType::u8, {static_cast<std::int64_t>(size)});
  if (size > 0) check(api().ReadOpAttr(attribute, type, bytes.mutable_data(), size, &size));
  return bytes.shared_bytes();
}

const OrtOpAttr* find_attribute(const OrtNode* node, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  const Held<OrtStatus> failure(api().Node_GetAttributeByName(node, name, &attribute),
                                api().ReleaseStatus);
  return failure ? nullptr : attribute;
}

TensorView::TensorView(const OrtValue* value) : data(get(api().GetTensorData, value)) {
  ONNXTensorElementDataType type{};
  const std::int64_t* sizes = nullptr;
  size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  element_code = type;
  shape = {sizes, rank};
}

size_t size_in_bytes(const OrtValue* tensor) { return get(api().GetTensorSizeInBytes, tensor); }

}  // namespace dynotune::ort
