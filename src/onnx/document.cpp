#include "onnx/document.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "onnx/custom/attached.h"
#include "onnx/limits.h"
#include "onnx/tensor_reader.h"

namespace dynotune::onnx {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

// Engine files hold this key in the model's metadata.
constexpr std::string_view kCutKey = "dynotune.cut";
// And this one for each default that has become an input.
constexpr std::string_view kGivenKey = "dynotune.given";

std::string plain_domain(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

Opsets opsets_of(const Repeated<proto::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) opsets[plain_domain(entry.domain())] = entry.version();
  return opsets;
}

Declaration declaration_of(const proto::ValueInfoProto& message) {
  Declaration declared{.spec = {.name = message.name()}};
  if (message.type().value_case() == proto::TypeProto::VALUE_NOT_SET) return declared;
  if (!message.type().has_tensor_type()) {
    declared.unsupported = "sequence, map, optional or sparse type";
    return declared;
  }
  const auto& tensor = message.type().tensor_type();
  if (tensor.elem_type() != proto::TensorProto::UNDEFINED) {
    declared.unsupported = unsupported_type(tensor.elem_type());
    declared.has_type = declared.unsupported.empty();
  }
  if (declared.has_type) declared.spec.type = element_type(tensor.elem_type());
  if (!tensor.has_shape()) return declared;
  auto& dimensions = declared.spec.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    dimensions.push_back({.name = dimension.dim_param()});
    // Some exporters write -1 for a dynamic size.
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      dimensions.back().size = dimension.dim_value();
    }
  }
  return declared;
}

Statement initializer_statement(const std::string& name, Literal literal) {
  return {.name = name,
          .op = "Constant",
          .outputs = {name},
          .attributes = {{.name = "value", .literal = std::move(literal)}}};
}

/// Converts messages, and strips them of weights and of the exporter's notes on the way.
class BodyReader {
 public:
  explicit BodyReader(TensorReader& tensors) : tensors_(tensors) {}

  Body read(proto::GraphProto& graph, const std::set<std::string>& given_defaults = {}) {
    Body body;
    for (auto& sparse : *graph.mutable_sparse_initializer())
      *graph.add_initializer() = tensors_.dense(sparse);
    graph.clear_sparse_initializer();
    for (auto& tensor : *graph.mutable_initializer()) {
      Literal literal = tensors_.take_initializer(tensor);
      if (given_defaults.contains(tensor.name())) continue;
      body.statements.push_back(initializer_statement(tensor.name(), std::move(literal)));
    }
    body.initializers = body.statements.size();
    // Older files list their weights among the inputs as well.
    std::set<std::string_view> initialized;
    for (const Statement& statement : body.statements) initialized.insert(statement.name);
    for (const auto& input : graph.input()) {
      if (!initialized.contains(input.name())) body.inputs.push_back(declaration_of(input));
    }
    for (const auto& output : graph.output()) body.outputs.push_back(declaration_of(output));
    for (auto& node : *graph.mutable_node()) body.statements.push_back(read(node));
    graph.clear_value_info();
    graph.clear_metadata_props();
    return body;
  }

  Function read(proto::FunctionProto& message) {
    Function function{.opsets = opsets_of(message.opset_import())};
    for (const auto& name : message.input()) function.body.inputs.push_back({{.name = name}});
    for (const auto& name : message.output()) function.body.outputs.push_back({{.name = name}});
    for (auto& node : *message.mutable_node()) function.body.statements.push_back(read(node));
    for (auto& entry : *message.mutable_attribute_proto()) function.defaults.push_back(read(entry));
    function.attributes = {message.attribute().begin(), message.attribute().end()};
    for (const Attribute& each : function.defaults) function.attributes.insert(each.name);
    for (Declaration& input : function.body.inputs) {
      const auto declared =
          std::ranges::find(message.value_info(), input.spec.name, &proto::ValueInfoProto::name);
      if (declared != message.value_info().end()) input = declaration_of(*declared);
    }
    return function;
  }

 private:
  Statement read(proto::NodeProto& node) {
    Statement statement{.name = node.name(),
                        .domain = plain_domain(node.domain()),
                        .op = node.op_type(),
                        .overload = node.overload(),
                        .inputs = {node.input().begin(), node.input().end()},
                        .outputs = {node.output().begin(), node.output().end()}};
    for (auto& entry : *node.mutable_attribute()) statement.attributes.push_back(read(entry));
    node.clear_doc_string();
    node.clear_metadata_props();
    return statement;
  }

  Attribute read(proto::AttributeProto& message) {
    using Kind = proto::AttributeProto;
    Attribute attribute{.name = message.name(),
                        .reference = message.ref_attr_name(),
                        .integers = {message.ints().begin(), message.ints().end()},
                        .reals = {message.floats().begin(), message.floats().end()},
                        .texts = {message.strings().begin(), message.strings().end()}};
    attribute.is_list = message.ints_size() + message.floats_size() + message.strings_size() > 0;
    // A proto3 writer leaves zeros out, and then only the type tells.
    if (message.has_i() || message.type() == Kind::INT) attribute.integers = {message.i()};
    if (message.has_f() || message.type() == Kind::FLOAT) attribute.reals = {message.f()};
    if (message.has_s() || message.type() == Kind::STRING) attribute.texts = {message.s()};
    if (message.has_sparse_tensor()) {
      *message.mutable_t() = tensors_.dense(*message.mutable_sparse_tensor());
      message.clear_sparse_tensor();
    }
    if (message.has_t()) attribute.literal = tensors_.take(*message.mutable_t());
    if (message.has_g()) attribute.body = std::make_shared<Body>(read(*message.mutable_g()));
    return attribute;
  }

  TensorReader& tensors_;
};

void replace_outputs(proto::ModelProto& model, const std::vector<std::string>& names) {
  proto::GraphProto& graph = *model.mutable_graph();
  Repeated<proto::ValueInfoProto> outputs;
  for (const std::string& name : names) {
    proto::ValueInfoProto& output = *outputs.Add();
    output.set_name(name);
    for (const auto* list : {&graph.value_info(), &graph.input(), &graph.output()}) {
      for (const auto& declared : *list) {
        if (declared.name() == name) output = declared;
      }
    }
  }
  graph.mutable_output()->Swap(&outputs);
  model.add_metadata_props()->set_key(std::string(kCutKey));
}

std::set<std::string> given_in(const proto::ModelProto& model) {
  std::set<std::string> names;
  for (const auto& entry : model.metadata_props()) {
    if (entry.key() == kGivenKey) names.insert(entry.value());
  }
  return names;
}

proto::ModelProto parse_model_proto(std::string_view bytes) {
  proto::ModelProto model;
  const bool fits = bytes.size() <= INT_MAX;
  if (fits) require_within_limits(bytes);
  if (fits && model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
      model.has_graph()) {
    return model;
  }
  if (const auto kind = foreign_file_kind(bytes)) fail<InputError>("it is {}", *kind);
  if (!fits) fail<InputError>("an ONNX file holds 2 GB at most; save it with external data");
  fail<InputError>("it is not an ONNX model, or it is cut short or damaged");
}

}  // namespace

std::string function_key(std::string_view domain, std::string_view name,
                         std::string_view overload) {
  return fmt::format("{}::{}::{}", domain, name, overload);
}

DocumentSource source_of(const Model& model) {
  DocumentSource source{.bytes = SharedBytes::from(model.structure())};
  source.external_files = model.external_files();
  source.weights.emplace();
  for (const Tensor& weight : model.weights()) source.weights->push_back(weight.shared_bytes());
  return source;
}

Document read_document(const DocumentSource& source) {
  proto::ModelProto model = parse_model_proto(source.bytes.view);
  if (!source.output_tensors.empty()) replace_outputs(model, source.output_tensors);
  model.clear_training_info();
  if (!source.weights) detach_operators(model);
  attach_operators(source.operators, model);
  for (const std::string& name : source.given_defaults) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(std::string(kGivenKey));
    entry.set_value(name);
  }

  TensorReader tensors(source);
  BodyReader reader(tensors);
  Document document{.graph = reader.read(*model.mutable_graph(), given_in(model)),
                    .opsets = opsets_of(model.opset_import())};
  for (auto& function : *model.mutable_functions()) {
    document.functions[function_key(plain_domain(function.domain()), function.name(),
                                    function.overload())] = reader.read(function);
  }
  document.custom_operators = attached_operators(model);
  tensors.require_all_replaced();
  document.is_cut = std::ranges::any_of(model.metadata_props(),
                                        [](const auto& entry) { return entry.key() == kCutKey; });
  document.external_files = source.weights ? source.external_files : tensors.external_files();
  document.weights = std::move(tensors).weights();
  document.structure = model.SerializeAsString();
  return document;
}

Defaults defaults_in(std::string_view structure) {
  // Before this version a file had to list its weights among its inputs.
  constexpr std::int64_t kFirstVersionWithDefaults = 4;
  const proto::ModelProto model = parse_model_proto(structure);
  Defaults defaults{.given = given_in(model)};
  if (model.ir_version() < kFirstVersionWithDefaults) return defaults;
  std::set<std::string_view> inputs;
  for (const auto& input : model.graph().input()) inputs.insert(input.name());
  for (const auto& tensor : model.graph().initializer()) {
    if (inputs.contains(tensor.name()) && !defaults.given.contains(tensor.name()))
      defaults.constant.insert(tensor.name());
  }
  return defaults;
}

}  // namespace dynotune::onnx
