#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace dynotune {
class CustomKernel;
}

// What an ONNX file says, in plain structures, so that few sources need protobuf.
namespace dynotune::onnx {

/// How to read an int4 or uint4 tensor, which stays packed: two elements to a byte, low bits first.
struct Nibbles {
  Shape shape;
  bool is_signed = false;
};

/// A constant tensor.
struct Literal {
  Tensor tensor;
  std::optional<Nibbles> nibbles;
  std::optional<int> weight;
  /// Why it cannot be used, such as "type string". That only matters if an output needs it.
  std::string unsupported;
};

struct Body;

/// A single number or text is a list of one.
struct Attribute {
  std::string name;
  std::string reference;  ///< in a function: the caller's attribute that this stands for
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::optional<Literal> literal;
  std::shared_ptr<const Body> body;
  bool is_list = false;
};

struct Statement {
  std::string name;
  std::string domain;  ///< empty for ONNX's own
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct Declaration {
  TensorSpec spec;
  bool has_type = false;
  std::string unsupported;
};

/// A graph. Its initializers come first, as Constant statements.
struct Body {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Statement> statements;
  size_t initializers = 0;
};

/// The version of each domain.
using Opsets = std::map<std::string, std::int64_t>;

struct Function {
  Body body;
  Opsets opsets;
  std::vector<Attribute> defaults;
  /// All that it declares, with a default or without.
  std::set<std::string> attributes;
};

struct CustomDefinition {
  /// The key of its reference; empty for the model's own function of its name.
  std::string function;
  /// May be null.
  std::shared_ptr<const CustomKernel> kernel;
};

struct Document {
  Body graph;
  Opsets opsets;
  std::map<std::string, Function> functions;  ///< by function_key
  std::map<std::string, CustomDefinition> custom_operators;
  /// Its outputs were replaced, so inputs that they do not need are dropped.
  bool is_cut = false;
  std::vector<Tensor> weights;
  std::vector<fs::path> external_files;
  std::string structure;
};

struct DocumentSource {
  SharedBytes bytes;
  /// External data is named from the first folder, and may be a link into any of them.
  std::vector<fs::path> folders;
  std::vector<std::string> output_tensors;
  /// Given when `bytes` is a Document's structure.
  std::optional<std::vector<SharedBytes>> weights;
  /// With a structure: where its weights were read from, and defaults that become inputs.
  std::vector<fs::path> external_files;
  std::set<std::string> given_defaults;
  /// New elements for initializers, by name.
  TensorMap replacements;
  /// As Model::load takes them. A structure keeps those that it was first read with.
  Json operators;
};

/// What `model` can be read again from, with no copy of its weights.
DocumentSource source_of(const Model& model);

Document read_document(const DocumentSource& source);
std::shared_ptr<const Model> model_of(const DocumentSource& source);

/// The inputs that have a default.
struct Defaults {
  std::set<std::string> constant;
  std::set<std::string> given;
};

Defaults defaults_in(std::string_view structure);

/// The tensors that the samples at `path` name, whether or not `model` has them.
std::set<std::string> names_in_samples(const Model& model, const fs::path& path);

std::string function_key(std::string_view domain, std::string_view name, std::string_view overload);

/// What `bytes` are, with advice, if they are a known kind of file other than an ONNX model.
std::optional<std::string> foreign_file_kind(std::string_view bytes);

/// The element type of a TensorProto.DataType. Throws InputError that names one we lack.
DType element_type(std::int64_t code);
int type_code(DType type);

/// Whether it is int4 or uint4, which only constants may be.
bool is_four_bit_type(std::int64_t code);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Reads a serialised TensorProto.
NamedTensor parse_tensor_proto(std::string_view bytes);

}  // namespace dynotune::onnx
