#pragma once

#include "onnx/model.h"
#include "ort_provider/ort_api.h"

// Reads ONNX Runtime's graphs, which last only as long as the call that they were passed to.
namespace dynotune::ort {

using Nodes = std::vector<const OrtNode*>;
/// Null stands for an optional input or output that is left out.
using Values = std::vector<const OrtValueInfo*>;

/// In an order that they can run in.
Nodes nodes_of(const OrtGraph* graph);
Values inputs_of(const OrtGraph* graph);
Values outputs_of(const OrtGraph* graph);
/// Empty for a model that was loaded from memory.
fs::path path_of(const OrtGraph* graph);
Values inputs_of(const OrtNode* node);
/// Those that its subgraphs read, too, and none that is left out.
Values all_inputs_of(const OrtNode* node);
Values outputs_of(const OrtNode* node);
/// By the attribute that holds each.
std::map<std::string, const OrtGraph*> subgraphs_of(const OrtNode* node);

/// With the domain in front, unless that is ONNX's own.
std::string operator_of(const OrtNode* node);
/// Never empty.
std::string name_of(const OrtNode* node);
std::string name_of(const OrtValueInfo* value);
std::vector<std::string> names_of(const Values& values);
bool is_constant(const OrtValueInfo* value);

/// A TensorProto.DataType; 0 for what is not a tensor.
int element_code(const OrtValueInfo* value);
std::vector<onnx::Dimension> dimensions_of(const OrtTensorTypeAndShapeInfo* info);
/// Nothing unless it is a tensor of a type that we have.
std::optional<onnx::TensorSpec> spec_of(const OrtValueInfo* value);

/// An attribute's value, as ReadOpAttr gives it, aligned to 64 bytes.
SharedBytes read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type);
/// Null if the node does not have it.
const OrtOpAttr* find_attribute(const OrtNode* node, const char* name);

struct TensorView {
  int element_code = 0;
  std::span<const std::int64_t> shape;
  /// On the host or a device.
  const void* data = nullptr;

  explicit TensorView(const OrtValue* value);
};

size_t size_in_bytes(const OrtValue* tensor);

}  // namespace dynotune::ort
