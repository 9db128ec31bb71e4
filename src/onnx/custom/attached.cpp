#include "onnx/custom/attached.h"

#include <algorithm>

#include "base/error.h"
#include "custom/kernel.h"
#include "onnx/custom/descriptions.h"
#include "onnx/custom/reference.h"
#include "onnx/operators.h"

namespace dynotune::onnx {
namespace {

// Engine files hold this key in the model's metadata.
constexpr std::string_view kOperatorKey = "dynotune.operator";

std::set<std::string> operators_used_in(proto::ModelProto& model) {
  std::set<std::string> used;
  const auto note = [&](const proto::NodeProto& node) {
    used.insert(qualified_name(node.domain(), node.op_type()));
  };
  for_each_node(*model.mutable_graph()->mutable_node(), note);
  for (auto& function : *model.mutable_functions()) for_each_node(*function.mutable_node(), note);
  return used;
}

void attach(const Json& description, proto::ModelProto& model) {
  const std::string name = description.at("name");
  if (find_operator(name) != nullptr)
    fail<InputError>("{} is built in; give a custom operator a domain of its own", name);
  for (proto::FunctionProto& function : reference_functions(description))
    *model.add_functions() = std::move(function);
  auto& entry = *model.add_metadata_props();
  entry.set_key(std::string(kOperatorKey));
  entry.set_value(to_text(description));
}

Json descriptions_in(const proto::ModelProto& model) {
  Json descriptions = Json::array();
  for (const auto& entry : model.metadata_props()) {
    if (entry.key() == kOperatorKey)
      descriptions.push_back(parse_json(entry.value(), "a stored operator"));
  }
  return descriptions;
}

}  // namespace

void attach_operators(const Json& operators, proto::ModelProto& model) {
  // By name, so that the structure does not depend on the order that they were given in.
  std::map<std::string, const Json*> waiting;
  for (const Json& each : operators) waiting[each.at("name")] = &each;
  // A reference may use another custom operator.
  while (!waiting.empty()) {
    const std::set<std::string> used = operators_used_in(model);
    const auto next =
        std::ranges::find_if(waiting, [&](const auto& each) { return used.contains(each.first); });
    if (next == waiting.end()) break;
    attach(*next->second, model);
    waiting.erase(next);
  }
}

void detach_operators(proto::ModelProto& model) {
  auto& entries = *model.mutable_metadata_props();
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [](const auto& entry) { return entry.key() == kOperatorKey; }),
                entries.end());
}

std::map<std::string, CustomDefinition> attached_operators(const proto::ModelProto& model) {
  std::map<std::string, CustomDefinition> definitions;
  for (const Json& description : descriptions_in(model)) {
    const std::string name = Field(description, "a stored operator")["name"].text();
    CustomDefinition& definition = definitions[name];
    if (!reference_in(description).empty())
      definition.function = function_key(kReferenceDomain, name, "");
    if (const Field cuda = Field(description, "the description of " + name)["cuda"])
      definition.kernel = std::make_shared<const CustomKernel>(cuda);
  }
  return definitions;
}

Json operators_of(const Model& model) {
  proto::ModelProto message;
  message.ParseFromString(model.structure());
  return descriptions_in(message);
}

CustomSignature signature_of(const Json& description) {
  const std::vector<proto::FunctionProto> functions = reference_functions(description);
  if (functions.empty())
    fail<InputError>("{} needs a reference here", description.at("name").get<std::string>());
  const proto::FunctionProto& own = functions[0];
  CustomSignature signature{{own.attribute().begin(), own.attribute().end()},
                            static_cast<size_t>(own.output_size())};
  for (const auto& each : own.attribute_proto()) signature.attributes.push_back(each.name());
  return signature;
}

}  // namespace dynotune::onnx
