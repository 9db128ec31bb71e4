#include "onnx/custom/reference.h"

#include <algorithm>

#include "base/error.h"
#include "custom/description.h"
#include "onnx/document.h"
#include "onnx/limits.h"

namespace dynotune::onnx {
namespace {

using proto::AttributeProto;
using proto::FunctionProto;

AttributeProto attribute_from(const std::string& name, const Json& value) {
  AttributeProto attribute;
  attribute.set_name(name);
  if (value.is_string()) {
    attribute.set_s(value.get<std::string>());
  } else if (value.is_number_integer()) {
    attribute.set_i(value.get<std::int64_t>());
  } else if (value.is_number()) {
    attribute.set_f(value.get<float>());
  } else if (std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_number_integer))) {
    attribute.set_type(AttributeProto::INTS);
    for (const Json& item : value) attribute.add_ints(item.get<std::int64_t>());
  } else {
    for (const Json& item : value) attribute.add_floats(item.get<float>());
  }
  return attribute;
}

proto::NodeProto& add_node(FunctionProto& function, const char* op, const std::string& output) {
  proto::NodeProto& node = *function.add_node();
  node.set_op_type(op);
  node.add_output(output);
  return node;
}

/// The graph's `input` gets the value of the attribute of its name.
void feed_from_attribute(FunctionProto& function, const proto::ValueInfoProto& input) {
  const auto& tensor = input.type().tensor_type();
  const std::string given = input.name() + "/dynotune.attribute";
  AttributeProto& value = *add_node(function, "Constant", given).add_attribute();
  value.set_name(fmt::format("value_{}{}",
                             is_float(element_type(tensor.elem_type())) ? "float" : "int",
                             tensor.shape().dim_size() > 0 ? "s" : ""));
  value.set_ref_attr_name(input.name());
  proto::NodeProto& cast = add_node(function, "Cast", input.name());
  cast.add_input(given);
  *cast.add_attribute() = attribute_from("to", tensor.elem_type());
}

FunctionProto function_of_graph(const proto::ModelProto& model, const Json& attributes) {
  const proto::GraphProto& graph = model.graph();
  FunctionProto function;
  *function.mutable_opset_import() = model.opset_import();
  std::set<std::string> initialized;
  for (const auto& tensor : graph.initializer()) {
    if (tensor.data_location() == proto::TensorProto::EXTERNAL)
      fail<InputError>("its tensor '{}' is external; save it as one file", tensor.name());
    AttributeProto& value = *add_node(function, "Constant", tensor.name()).add_attribute();
    value.set_name("value");
    *value.mutable_t() = tensor;
    initialized.insert(tensor.name());
  }
  for (const auto& input : graph.input()) {
    if (initialized.contains(input.name())) continue;
    if (attributes.contains(input.name())) {
      feed_from_attribute(function, input);
    } else {
      function.add_input(input.name());
      *function.add_value_info() = input;
    }
  }
  for (const auto& node : graph.node()) *function.add_node() = node;
  for (const auto& output : graph.output()) function.add_output(output.name());
  return function;
}

std::vector<FunctionProto> functions_in(const std::string& bytes, const std::string& name,
                                        const Json& attributes) {
  constexpr std::string_view kFault = "it is neither an ONNX model nor an ONNX function";
  // A model starts with its version, which is a number, and a function with its name.
  constexpr char kFirstFieldAsNumber = 1 << 3;
  std::vector<FunctionProto> functions(1);
  if (bytes[0] != kFirstFieldAsNumber) {
    if (!functions[0].ParseFromString(bytes) || functions[0].output().empty())
      fail<InputError>("{}", kFault);
    return functions;
  }
  require_within_limits(bytes);
  proto::ModelProto model;
  if (!model.ParseFromString(bytes)) fail<InputError>("{}", kFault);
  const auto own = std::ranges::find(model.functions(), name, [](const FunctionProto& each) {
    return qualified_name(each.domain(), each.name());
  });
  functions[0] = own != model.functions().end() ? *own : function_of_graph(model, attributes);
  if (functions[0].output().empty()) fail<InputError>("it has no outputs");
  functions.insert(functions.end(), model.functions().begin(), model.functions().end());
  return functions;
}

void declare_attributes(FunctionProto& function, const Json& attributes) {
  for (const auto& [name, value] : attributes.items()) {
    function.add_attribute(name);
    if (value.is_null()) continue;
    auto& defaults = *function.mutable_attribute_proto();
    const auto own = std::ranges::find(defaults, name, &AttributeProto::name);
    (own != defaults.end() ? *own : *defaults.Add()) = attribute_from(name, value);
  }
}

/// The model, or another reference, may have other functions of the same names.
void keep_apart(std::vector<FunctionProto>& functions, const std::string& name) {
  functions[0].set_domain(std::string(kReferenceDomain));
  functions[0].set_name(name);
  functions[0].clear_overload();
  std::set<std::string> keys;
  for (FunctionProto& each : std::span(functions).subspan(1)) {
    keys.insert(function_key(each.domain(), each.name(), each.overload()));
    each.set_overload(each.overload() + "/" + name);
  }
  for (FunctionProto& each : functions) {
    for_each_node(*each.mutable_node(), [&](proto::NodeProto& node) {
      if (keys.contains(function_key(node.domain(), node.op_type(), node.overload())))
        node.set_overload(node.overload() + "/" + name);
    });
  }
}

}  // namespace

std::vector<FunctionProto> reference_functions(const Json& description) {
  const std::string bytes = reference_in(description);
  if (bytes.empty()) return {};
  const std::string name = description.at("name");
  const Json attributes = description.value("attributes", Json::object());
  try {
    std::vector<FunctionProto> functions = functions_in(bytes, name, attributes);
    declare_attributes(functions[0], attributes);
    keep_apart(functions, name);
    return functions;
  } catch (const InputError& error) {
    fail<InputError>("the reference of {}: {}", name, error.what());
  }
}

std::string qualified_name(std::string_view domain, std::string_view op) {
  return domain.empty() || domain == "ai.onnx" ? std::string(op) : fmt::format("{}.{}", domain, op);
}

void for_each_node(google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes,
                   const std::function<void(proto::NodeProto&)>& visit) {
  for (proto::NodeProto& node : nodes) {
    visit(node);
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

}  // namespace dynotune::onnx
