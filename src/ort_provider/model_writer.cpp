// ONNX's messages are private to the importer, and few fields are needed, so this writes protobuf's
// wire format itself. The numbers are those of onnx.proto.
#include "ort_provider/model_writer.h"

#include <set>

namespace dynotune::ort {
namespace {

constexpr const char* kWeightsFile = "weights";
constexpr size_t kLargestInlineBytes = 64;
constexpr std::int64_t kWeightAlignment = 64;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string number_field(int field, std::int64_t value) {
  return varint(field << 3) + varint(value);
}

std::string bytes_field(int field, std::string_view bytes) {
  return (varint(field << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string_view elements_of(const OrtValue* tensor) {
  return {static_cast<const char*>(TensorView(tensor).data), size_in_bytes(tensor)};
}

/// A TensorProto with no elements yet.
std::string tensor_header(const OrtValue* tensor) {
  const TensorView view(tensor);
  std::string message = number_field(2, view.element_code);
  for (const std::int64_t size : view.shape) message += number_field(1, size);
  return message;
}

std::string value_info(const OrtValueInfo* value, bool with_shape) {
  std::string tensor = number_field(1, element_code(value));
  if (const auto dimensions = spec_of(value).value().dimensions; dimensions && with_shape) {
    std::string shape;
    for (const auto& [size, name] : *dimensions)
      shape += bytes_field(1, size ? number_field(1, *size) : bytes_field(2, name));
    tensor += bytes_field(2, shape);
  }
  return bytes_field(1, name_of(value)) + bytes_field(2, bytes_field(1, tensor));
}

std::string attribute_value(const OrtOpAttr* attribute) {
  const OrtOpAttrType type = get(api().OpAttr_GetType, attribute);
  if (type == ORT_OP_ATTR_TENSOR) {
    const Held<OrtValue> tensor(get(api().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                api().ReleaseValue);
    return bytes_field(5, tensor_header(tensor.get()) + bytes_field(9, elements_of(tensor.get())));
  }
  const SharedBytes bytes = read_attribute(attribute, type);
  std::string fields;
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    for (const std::int64_t each :
         Tensor(DType::i64, {std::ssize(bytes.view) / 8}, bytes).integers())
      fields += number_field(type == ORT_OP_ATTR_INT ? 3 : 8, each);
  } else if (type == ORT_OP_ATTR_FLOAT) {
    fields = varint(2 << 3 | 5).append(bytes.view);
  } else if (type == ORT_OP_ATTR_FLOATS || type == ORT_OP_ATTR_STRING) {
    fields = bytes_field(type == ORT_OP_ATTR_FLOATS ? 7 : 4, bytes.view);
  } else {
    // Each string ends in a null.
    for (size_t start = 0; start < bytes.view.size();) {
      const size_t end = std::min(bytes.view.find('\0', start), bytes.view.size());
      fields += bytes_field(9, bytes.view.substr(start, end - start));
      start = end + 1;
    }
  }
  return fields;
}

std::string node_message(const OrtNode* node);

/// Its inputs and outputs need only their names, and its few constants are written whole.
std::string subgraph_message(const OrtGraph* graph) {
  std::string message;
  for (const OrtNode* node : nodes_of(graph)) message += bytes_field(1, node_message(node));
  for (const OrtValueInfo* value :
       list(api().Graph_GetNumInitializers, api().Graph_GetInitializers, graph)) {
    const OrtValue* tensor = get(api().ValueInfo_GetInitializerValue, value);
    message += bytes_field(5, bytes_field(8, name_of(value)) + tensor_header(tensor) +
                                  bytes_field(9, elements_of(tensor)));
  }
  for (const std::string& name : names_of(inputs_of(graph)))
    message += bytes_field(11, bytes_field(1, name));
  for (const std::string& name : names_of(outputs_of(graph)))
    message += bytes_field(12, bytes_field(1, name));
  return message;
}

std::string node_message(const OrtNode* node) {
  std::string message = bytes_field(3, name_of(node)) + bytes_field(4, operator_of(node));
  for (const std::string& name : names_of(inputs_of(node))) message += bytes_field(1, name);
  for (const std::string& name : names_of(outputs_of(node))) message += bytes_field(2, name);
  // Sorted, since ONNX Runtime's order is a hash table's.
  Entries attributes;
  for (const auto& [name, inner] : subgraphs_of(node))
    attributes[name] = bytes_field(6, subgraph_message(inner));
  for (const OrtOpAttr* each : list(api().Node_GetNumAttributes, api().Node_GetAttributes, node)) {
    const std::string name = get(api().OpAttr_GetName, each);
    if (!attributes.contains(name)) attributes[name] = attribute_value(each);
  }
  for (const auto& [name, value] : attributes)
    message += bytes_field(5, bytes_field(1, name) + value);
  return message;
}

std::int64_t opset_of(const OrtGraph* graph) {
  const size_t count = get(api().Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<std::int64_t> versions(count);
  check(api().Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  for (size_t k = 0; k < count; ++k) {
    const std::string_view domain = domains[k];
    if (domain.empty() || domain == "ai.onnx") return versions[k];
  }
  fail<InputError>("the model declares no ONNX opset");
}

}  // namespace

PartialModel::PartialModel(const OrtGraph* graph, const Nodes& nodes, const Values& outputs,
                           Json operators)
    : operators_(std::move(operators)) {
  std::string body;
  std::set<std::string> defined{""};
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* input : all_inputs_of(node)) {
      if (!defined.insert(name_of(input)).second) continue;
      body += is_constant(input) ? bytes_field(5, initializer(input))
                                 : bytes_field(11, value_info(input, true));
    }
    for (const std::string& name : names_of(outputs_of(node))) defined.insert(name);
    body += bytes_field(1, node_message(node));
  }
  for (const OrtValueInfo* output : outputs) body += bytes_field(12, value_info(output, false));
  structure_ = number_field(1, get(api().Graph_GetOnnxIRVersion, graph)) + bytes_field(7, body) +
               bytes_field(8, number_field(2, opset_of(graph)));
}

std::string PartialModel::initializer(const OrtValueInfo* value) {
  const OrtValue* tensor = get(api().ValueInfo_GetInitializerValue, value);
  const std::string_view elements = elements_of(tensor);
  std::string message = bytes_field(8, name_of(value)) + tensor_header(tensor);
  if (elements.size() <= kLargestInlineBytes) return message + bytes_field(9, elements);
  // The first entry is what Model::assemble reads, and the others are for the saved file.
  for (const auto& [key, entry] : Entries{{"dynotune.weight", std::to_string(weights_.size())},
                                          {"location", kWeightsFile},
                                          {"offset", std::to_string(weight_bytes_)}})
    message += bytes_field(13, bytes_field(1, key) + bytes_field(2, entry));
  weights_.push_back({.view = elements});
  weight_bytes_ += round_up(std::ssize(elements), kWeightAlignment);
  return message + number_field(14, 1);
}

std::shared_ptr<const onnx::Model> PartialModel::borrowed() const {
  return onnx::Model::assemble(structure_, weights_, operators_);
}

std::shared_ptr<const onnx::Model> PartialModel::copied() const {
  std::vector<SharedBytes> copies;
  for (const SharedBytes& weight : weights_) {
    const Tensor aligned(DType::u8, {std::ssize(weight.view)});
    std::memcpy(aligned.mutable_data(), weight.view.data(), weight.view.size());
    copies.push_back(aligned.shared_bytes());
  }
  return onnx::Model::assemble(structure_, std::move(copies), operators_);
}

fs::path PartialModel::save(const fs::path& folder) const {
  AtomicFile file(folder / kWeightsFile);
  for (const SharedBytes& weight : weights_) {
    const std::int64_t size = std::ssize(weight.view);
    file.write(weight.view);
    file.write(std::string(round_up(size, kWeightAlignment) - size, '\0'));
  }
  file.commit(false);
  write_file(folder / "model.onnx", structure_);
  return folder / "model.onnx";
}

std::shared_ptr<const onnx::Model> model_of(const LoneNode& node, const Json& operators) {
  std::string body;
  std::string message = bytes_field(4, node.op);
  for (size_t k = 0; k < node.input_codes.size(); ++k) {
    const std::string name = bytes_field(1, fmt::format("input {}", k));
    message += name;
    body += bytes_field(
        11, name + bytes_field(2, bytes_field(1, number_field(1, node.input_codes[k]))));
  }
  for (size_t k = 0; k < node.outputs; ++k) {
    const std::string name = fmt::format("output {}", k);
    message += bytes_field(2, name);
    body += bytes_field(12, bytes_field(1, name));
  }
  for (const auto& [name, value] : node.attributes)
    message += bytes_field(5, bytes_field(1, name) + attribute_value(value));
  return onnx::Model::assemble(bytes_field(7, body + bytes_field(1, message)), {}, operators);
}

}  // namespace dynotune::ort
