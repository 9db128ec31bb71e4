#include "onnx/port_types.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/tensor_reader.h"

namespace dynotune::onnx {
namespace {

/// Ends the name of a port's Cast, and of the tensor on the model's side of it.
constexpr std::string_view kOwnTypeSuffix = "/dynotune.own_type";

void rename_inside(proto::GraphProto& graph, const std::string& from, const std::string& to) {
  for (auto& tensor : *graph.mutable_initializer()) {
    if (tensor.name() == from) tensor.set_name(to);
  }
  for (auto& node : *graph.mutable_node()) {
    std::ranges::replace(*node.mutable_input(), from, to);
    std::ranges::replace(*node.mutable_output(), from, to);
    for (auto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g() ||
          std::ranges::count(attribute.g().input(), from, &proto::ValueInfoProto::name) > 0)
        continue;
      rename_inside(*attribute.mutable_g(), from, to);
      for (auto& output : *attribute.mutable_g()->mutable_output()) {
        if (output.name() == from) output.set_name(to);
      }
    }
  }
}

void cast_port(proto::GraphProto& graph, proto::ValueInfoProto& port, DType type, bool is_input) {
  const std::string inner = port.name() + std::string(kOwnTypeSuffix);
  rename_inside(graph, port.name(), inner);
  auto& declared = *port.mutable_type()->mutable_tensor_type();
  proto::NodeProto& cast = *graph.add_node();
  cast.set_name(inner);
  cast.set_op_type("Cast");
  cast.add_input(is_input ? port.name() : inner);
  cast.add_output(is_input ? inner : port.name());
  proto::AttributeProto& to = *cast.add_attribute();
  to.set_name("to");
  to.set_i(is_input ? declared.elem_type() : type_code(type));
  declared.set_elem_type(type_code(type));
}

}  // namespace

std::shared_ptr<const Model> with_port_types(std::shared_ptr<const Model> model,
                                             const std::map<std::string, DType>& types) {
  if (types.empty()) return model;
  DocumentSource source = source_of(*model);
  proto::ModelProto message;
  message.ParseFromString(model->structure());
  proto::GraphProto& graph = *message.mutable_graph();
  for (const auto& [name, type] : types) {
    const auto input =
        std::ranges::find(*graph.mutable_input(), name, &proto::ValueInfoProto::name);
    const auto output =
        std::ranges::find(*graph.mutable_output(), name, &proto::ValueInfoProto::name);
    const bool is_input = input != graph.mutable_input()->end();
    if (is_input == (output != graph.mutable_output()->end()))
      fail<InputError>("'{}' must be either an input or an output to change its type", name);
    cast_port(graph, is_input ? *input : *output, type, is_input);
  }
  source.bytes = SharedBytes::from(message.SerializeAsString());
  return model_of(source);
}

std::map<std::string, DType> changed_port_types(const Model& model) {
  std::map<std::string, DType> types;
  const std::vector<Statement> statements = read_document(source_of(model)).graph.statements;
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const TensorSpec& port : *ports) {
      const std::string cast = port.name + std::string(kOwnTypeSuffix);
      if (std::ranges::count(statements, cast, &Statement::name) > 0) types[port.name] = port.type;
    }
  }
  return types;
}

}  // namespace dynotune::onnx
