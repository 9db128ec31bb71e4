#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/evaluate.h"
#include "ir/transform.h"

namespace dynotune::ir {
namespace {

// Shape arithmetic fits in this. Larger constants stay recipes, computed when an engine loads.
constexpr std::int64_t kLargestFolded = 64;

/// Turns loads of graph values into loads of `inputs`, which it extends.
Expr number_by_input(const Expr& expr, std::vector<Value>& inputs) {
  return replace_loads(expr, [&](const Expr& read) {
    const auto source = static_cast<Value>(read->integer);
    const auto position = std::ranges::find(inputs, source) - inputs.begin();
    if (position == std::ssize(inputs)) inputs.push_back(source);
    return load(static_cast<int>(position), read->type, read->operands);
  });
}

bool depends_on_extents(const Node& node) {
  return std::ranges::any_of(expressions_of(node),
                             [](const Expr& part) { return part->has_extent; });
}

bool is_uniform(const Tensor& tensor) {
  constexpr std::int64_t kLargestScanned = 1 << 16;
  if (tensor.count() > kLargestScanned) return false;
  const std::string_view bytes = tensor.bytes();
  const size_t size = size_of(tensor.type());
  return bytes.substr(size) == bytes.substr(0, bytes.size() - size);
}

}  // namespace

std::vector<Expr> expressions_of(const Node& node) {
  std::vector<Expr> parts{node.valid};
  if (const auto* map = node.as<Map>()) parts.push_back(map->body);
  if (const auto* heavy = node.as<Heavy>())
    std::ranges::copy(heavy->expressions(), std::back_inserter(parts));
  if (const auto* update = node.as<Update>()) {
    parts.insert(parts.end(), update->target.begin(), update->target.end());
    parts.insert(parts.end(), {update->value, update->condition});
  }
  return parts;
}

Expr element_of(const Node& node, const std::vector<Shape>& shapes,
                const std::vector<DType>& types) {
  const auto read = [&](int position, const Index& index) {
    return load(position, types[position], index);
  };
  if (const auto* map = node.as<Map>()) return map->body;
  if (const auto* heavy = node.as<Heavy>())
    return cast(heavy->element(shapes, read), arithmetic_type(node.type));
  const int axis = std::get<Softmax>(node.operation).axis;
  return softmax_element(read(0, axis_variables(node.shape)), node.shape, axis);
}

std::vector<Shape> Graph::input_shapes(const Node& node) const {
  std::vector<Shape> shapes;
  shapes.reserve(node.inputs.size());
  for (const Value input : node.inputs) shapes.push_back(shape(input));
  return shapes;
}

bool Graph::carries_state() const {
  return std::ranges::any_of(
      outputs_, [](const Output& each) { return each.next_of && !is_built_in_state(each.name); });
}

Expr Graph::element(const Node& node) const {
  std::vector<DType> types;
  types.reserve(node.inputs.size());
  for (const Value input : node.inputs) types.push_back(type(input));
  return element_of(node, input_shapes(node), types);
}

Value Graph::add(Node node) {
  element_count(node.shape);
  if (node.origins.empty()) node.origins = origins_;
  const auto all_inputs = [&](auto holds) {
    return std::ranges::all_of(node.inputs, [&](Value input) { return holds((*this)[input]); });
  };
  node.is_constant = node.as<Input>() == nullptr && !depends_on_extents(node) &&
                     all_inputs([](const Node& input) { return input.is_constant; });
  const auto is_small_literal = [](const Node& input) {
    return input.as<Constant>() != nullptr && element_count(input.shape) <= 64 * kLargestFolded;
  };
  if (node.as<Map>() != nullptr && node.is_constant &&
      element_count(node.shape) <= kLargestFolded && all_inputs(is_small_literal)) {
    std::vector<Tensor> tensors;
    for (const Value input : node.inputs) tensors.push_back((*this)[input].as<Constant>()->tensor);
    node.operation = Constant{evaluate_node(node, tensors)};
    node.inputs.clear();
  }
  const auto value = static_cast<Value>(nodes_.size());
  if (node.as<Input>() != nullptr) inputs_.push_back(value);
  nodes_.push_back(std::move(node));
  return value;
}

void Graph::set_valid(Value value, const Expr& valid) {
  Node& node = nodes_[static_cast<size_t>(value)];
  if (!node.is_constant) node.valid = valid;
}

Value Graph::input(std::string name, DType type, Shape shape, Index sizes, bool is_state) {
  return add({.operation = Input{std::move(name), std::move(sizes), is_state},
              .type = type,
              .shape = std::move(shape)});
}

Value Graph::constant(Tensor tensor, std::optional<int> weight) {
  return add(
      {.operation = Constant{tensor, weight}, .type = tensor.type(), .shape = tensor.shape()});
}

Expr Graph::at(Value value, Index index) const {
  const Node& node = (*this)[value];
  if (index.size() != node.shape.size()) {
    fail<InputError>("a tensor of shape {} is used as one with {} axes", to_string(node.shape),
                     index.size());
  }
  if (element_count(node.shape) == 0) return integer_constant(node.type, 0);
  if (const auto* constant = node.as<Constant>();
      constant != nullptr && !constant->is_always_loaded && value != updating_) {
    const Tensor& tensor = constant->tensor;
    const Expr position = flatten(index, node.shape);
    const bool known =
        position->op == Op::constant && position->range.within(0, tensor.count() - 1);
    if (known || is_uniform(tensor)) {
      const std::int64_t element = known ? position->integer : 0;
      return is_float(node.type) ? real_constant(node.type, tensor.real(element))
                                 : integer_constant(node.type, tensor.integer(element));
    }
  }
  return load(static_cast<int>(value), node.type, std::move(index));
}

Expr Graph::broadcast_at(Value value, const Index& index) const {
  const Shape& sizes = (*this)[value].shape;
  if (sizes.size() > index.size()) {
    fail<InputError>("shape {} does not broadcast to {} axes", to_string(sizes), index.size());
  }
  Index own(index.end() - std::ssize(sizes), index.end());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) own[axis] = 0;
  }
  return at(value, std::move(own));
}

Value Graph::map(DType type, Shape shape, const std::function<Expr(const Index&)>& body,
                 const Expr& valid) {
  if (element_count(shape) == 0) return constant(Tensor(type, std::move(shape)));
  Node node{.type = type, .shape = std::move(shape), .valid = valid};
  const Expr element = cast(body(axis_variables(node.shape)), arithmetic_type(type));
  node.operation = Map{number_by_input(element, node.inputs)};
  return add(std::move(node));
}

Value Graph::update(Value initial, const Shape& domain, std::int64_t steps,
                    const std::function<Write(const Index&, const Expr&)>& body) {
  if (element_count(domain) == 0 || steps == 0 || element_count(shape(initial)) == 0) {
    return initial;
  }
  updating_ = initial;
  Write write = body(axis_variables(domain), variable(static_cast<int>(domain.size()), steps));
  updating_.reset();

  Node node{.inputs = {initial}, .type = type(initial), .shape = shape(initial)};
  ensure(write.target.size() == node.shape.size(), "one target index per axis");
  Update update{.domain = domain, .steps = steps};
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    write.condition = write.condition && in_range(write.target[axis], node.shape[axis]);
    update.target.push_back(number_by_input(write.target[axis], node.inputs));
  }
  update.value = number_by_input(cast(write.value, arithmetic_type(node.type)), node.inputs);
  update.condition = number_by_input(write.condition, node.inputs);
  node.operation = std::move(update);
  return add(std::move(node));
}

Value Graph::matmul(Value left, Value right) {
  Shape a = shape(left);
  Shape b = shape(right);
  if (a.empty() || b.empty() || a.back() != b[b.size() > 1 ? b.size() - 2 : 0]) {
    fail<InputError>("cannot multiply shapes {} and {}", to_string(a), to_string(b));
  }
  if (type(left) != type(right)) {
    fail<InputError>("operands have types {} and {}", name_of(type(left)), name_of(type(right)));
  }
  const auto batch_of = [](const Shape& sizes) {
    return Shape(sizes.begin(), sizes.end() - std::min<std::ptrdiff_t>(2, std::ssize(sizes)));
  };
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const std::int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
  const std::int64_t depth = a.back();
  const std::int64_t columns = b.size() > 1 ? b.back() : 1;
  Shape result = batch;
  if (a.size() > 1) result.push_back(rows);
  if (b.size() > 1) result.push_back(columns);
  if (depth == 0 || element_count(result) == 0) {
    return map(type(left), result, [](const Index&) { return 0; });
  }

  // One matrix on the right, as in a linear layer, makes the whole batch a single product.
  const bool shares_right = element_count(batch_of(b)) == 1;
  const auto with_batch = [&](std::int64_t height, std::int64_t width) {
    Shape sizes = batch;
    sizes.insert(sizes.end(), {height, width});
    return sizes;
  };
  left = shares_right ? reshape(left, {element_count(batch) * rows, depth})
                      : expand(left, with_batch(rows, depth));
  right =
      shares_right ? reshape(right, {depth, columns}) : expand(right, with_batch(depth, columns));
  Node node{
      .operation = MatMul{}, .inputs = {left, right}, .type = type(left), .shape = shape(left)};
  node.shape.back() = columns;
  return reshape(add(std::move(node)), result);
}

Value Graph::conv(Value input, Value weight, Conv geometry) {
  if (type(input) != type(weight)) {
    fail<InputError>("operands have types {} and {}", name_of(type(input)), name_of(type(weight)));
  }
  Shape result = geometry.result_shape({shape(input), shape(weight)});
  if (element_count(result) == 0 || element_count(shape(input)) == 0) {
    return map(type(input), result, [](const Index&) { return 0; });
  }
  return add({.operation = std::move(geometry),
              .inputs = {input, weight},
              .type = type(input),
              .shape = std::move(result)});
}

Value Graph::softmax(Value input, int axis) {
  if (!is_float(type(input))) fail<InputError>("softmax does not take {}", name_of(type(input)));
  ensure(axis >= 0 && axis < std::ssize(shape(input)), "an axis of the tensor");
  if (element_count(shape(input)) == 0) return input;
  return add(
      {.operation = Softmax{axis}, .inputs = {input}, .type = type(input), .shape = shape(input)});
}

}  // namespace dynotune::ir
