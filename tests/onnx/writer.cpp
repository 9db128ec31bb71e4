#include "onnx/writer.h"

#include "ir/evaluate.h"

namespace dynotune::onnx::test {
namespace {

std::uint64_t code_of(DType type) {
  const std::map<DType, int> codes{{DType::f32, 1},  {DType::u8, 2},      {DType::i32, 6},
                                   {DType::i64, 7},  {DType::boolean, 9}, {DType::f16, 10},
                                   {DType::f64, 11}, {DType::i8, 3},      {DType::f8e4m3, 17}};
  return codes.at(type);
}

std::string tensor_header(std::string_view name, DType type, const Shape& shape) {
  std::string bytes = field(2, code_of(type)) + field(8, name);
  for (const std::int64_t size : shape) bytes += field(1, size);
  return bytes;
}

std::string node_proto(std::string_view op, const Names& inputs, const Names& outputs) {
  const size_t dot = op.rfind('.');
  std::string bytes = field(3, outputs.at(0)) + field(4, op.substr(dot + 1));
  if (dot != op.npos) bytes += field(7, op.substr(0, dot));
  for (const std::string& name : inputs) bytes += field(1, name);
  for (const std::string& name : outputs) bytes += field(2, name);
  return bytes;
}

}  // namespace

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(int number, std::uint64_t value) { return varint(number << 3) + varint(value); }

std::string field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string attribute(std::string_view name, std::int64_t value) {
  return field(5, field(1, name) + field(3, value));
}

std::string attribute(std::string_view name, const Shape& values) {
  std::string bytes = field(1, name);
  for (const std::int64_t value : values) bytes += field(8, value);
  return field(5, bytes);
}

std::string attribute(std::string_view name, std::string_view text) {
  return field(5, field(1, name) + field(4, text));
}

std::string tensor_proto(std::string_view name, const Tensor& tensor) {
  return tensor_header(name, tensor.type(), tensor.shape()) + field(9, tensor.bytes());
}

Tensor floats(Shape shape, const std::vector<double>& values) {
  return Tensor::of_reals(DType::f32, std::move(shape), values);
}

Tensor integers(const std::vector<std::int64_t>& values) {
  return Tensor::of_integers(DType::i64, {std::ssize(values)}, values);
}

Writer& Writer::input(std::string_view name, const Names& dimensions, DType type) {
  std::string shape;
  for (const std::string& size : dimensions) {
    shape += field(1, std::isdigit(size[0]) != 0 ? field(1, std::stoull(size)) : field(2, size));
  }
  graph_ +=
      field(11, field(1, name) + field(2, field(1, field(1, code_of(type)) + field(2, shape))));
  return *this;
}

Writer& Writer::output(std::string_view name) {
  graph_ += field(12, field(1, name));
  return *this;
}

Writer& Writer::weight(std::string_view name, const Tensor& tensor) {
  graph_ += field(5, tensor_proto(name, tensor));
  return *this;
}

Writer& Writer::external_weight(std::string_view name, const Shape& shape,
                                std::string_view location, std::string_view offset) {
  graph_ += field(5, tensor_header(name, DType::f32, shape) + field(14, 1) +
                         field(13, field(1, "location") + field(2, location)) +
                         field(13, field(1, "offset") + field(2, offset)));
  return *this;
}

Writer& Writer::node(std::string_view op, const Names& inputs, const Names& outputs,
                     std::string_view attributes) {
  graph_ += field(1, node_proto(op, inputs, outputs).append(attributes));
  return *this;
}

Writer& Writer::function(std::string_view op, const Names& body) {
  std::string bytes = field(1, op) + field(10, "local") + field(4, "t0") +
                      field(5, fmt::format("t{}", body.size()));
  for (size_t k = 0; k < body.size(); ++k) {
    bytes += field(7, node_proto(body[k], {fmt::format("t{}", k)}, {fmt::format("t{}", k + 1)}));
  }
  functions_ += field(25, bytes);
  return *this;
}

std::string Writer::as_attribute(std::string_view name) const {
  return field(5, field(1, name) + field(6, graph_));
}

std::string Writer::bytes(int opset) const {
  return field(1, 10) + field(7, graph_) + field(8, field(2, opset)) + functions_;
}

std::shared_ptr<const Model> Writer::model(int opset) const {
  return Model::parse(SharedBytes::from(bytes(opset)));
}

TensorMap evaluated(const Model& model, const TensorMap& inputs) {
  return ir::evaluate(model.lower(binding_of(model, inputs)), inputs);
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace dynotune::onnx::test
