#include "ir/evaluate.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "ir/interpreter.h"
#include "ir/sort.h"
#include "ir/transform.h"

namespace dynotune::ir {
namespace {

void evaluate_points(const Kernel& kernel, const std::vector<Tensor>& buffers, std::int64_t first,
                     std::int64_t last) {
  Interpreter interpreter({kernel.condition, kernel.address, kernel.value}, buffers);
  Tensor target = buffers[kernel.buffer];
  const int rank = static_cast<int>(kernel.domain.size());
  for (std::int64_t point = first; point < last; ++point) {
    std::int64_t rest = point;
    for (int axis = rank - 1; axis >= 0; --axis) {
      interpreter.set_variable(axis, rest % kernel.domain[axis]);
      rest /= kernel.domain[axis];
    }
    for (std::int64_t step = 0; step < kernel.steps; ++step) {
      interpreter.set_variable(rank, step);
      interpreter.run();
      if (interpreter.result(0).integer == 0) continue;
      const std::int64_t address = interpreter.result(1).integer;
      ensure(address >= 0 && address < target.count(), "a store inside its buffer");
      if (is_float(kernel.value->type)) {
        target.set_real(address, interpreter.result(2).real);
      } else {
        target.set_integer(address, interpreter.result(2).integer);
      }
    }
  }
}

void evaluate_sorted_row(const Sort& sort, std::int64_t row, const std::vector<Tensor>& buffers,
                         Tensor target) {
  const DType type = sort.key->type;
  Tensor keys(type, {sort.size});
  Interpreter reader({sort.key}, buffers);
  reader.set_variable(0, row);
  for (std::int64_t position = 0; position < sort.size; ++position) {
    reader.set_variable(1, position);
    reader.run();
    const Scalar key = reader.result(0);
    is_float(type) ? keys.set_real(position, key.real) : keys.set_integer(position, key.integer);
  }
  const std::vector<Tensor> sources{keys};
  const auto key_at = [&](int number) { return load(0, type, {variable(number, sort.size)}); };
  Interpreter comparison({precedes(key_at(0), key_at(1), sort.is_descending)}, sources);
  std::vector<std::int64_t> order(sort.size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
    comparison.set_variable(0, a);
    comparison.set_variable(1, b);
    comparison.run();
    return comparison.result(0).integer != 0;
  });
  const auto& [offset, strides] = sort.places;
  for (std::int64_t rank = 0; rank < sort.count; ++rank)
    target.set_integer(offset + row * strides[0] + rank * strides[1], order[rank]);
}

/// The values of `wanted`, computing only what they need and keeping only what is still to be read.
std::vector<Tensor> evaluate_values(const Graph& graph, const std::vector<Value>& wanted,
                                    const TensorMap& inputs) {
  std::map<Value, int> readers;
  for (std::vector<Value> pending = wanted; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (readers[value]++ > 0) continue;
    pending.insert(pending.end(), graph[value].inputs.begin(), graph[value].inputs.end());
  }
  std::map<Value, Tensor> tensors;
  for (const auto& [value, count] : readers) {
    const Node& node = graph[value];
    if (const auto* input = node.as<Input>()) {
      const auto given = inputs.find(input->name);
      if (given == inputs.end()) fail<InputError>("input '{}' is missing", input->name);
      ensure(given->second.shape() == node.shape, "inputs of the graph's shapes");
      tensors[value] = given->second.converted(node.type);
      continue;
    }
    std::vector<Tensor> operands;
    for (const Value input : node.inputs) {
      operands.push_back(tensors.at(input));
      if (--readers[input] == 0) tensors.erase(input);
    }
    tensors[value] = evaluate_node(node, operands);
  }
  std::vector<Tensor> results;
  results.reserve(wanted.size());
  for (const Value value : wanted) results.push_back(tensors.at(value));
  return results;
}

}  // namespace

void evaluate_kernel(const Kernel& kernel, const std::vector<Tensor>& buffers) {
  if (!kernel.further_stores.empty()) {
    for (const auto& [buffer, address, value, condition] : kernel.stores())
      evaluate_kernel({kernel.domain, kernel.steps, buffer, address, value, condition}, buffers);
    return;
  }
  // Shorter rows are ranked as their meaning is written.
  constexpr std::int64_t kLongestRanked = 256;
  if (const auto sort = Sort::of(kernel); sort && sort->size > kLongestRanked) {
    return parallel_for(sort->rows, [&](std::int64_t row) {
      evaluate_sorted_row(*sort, row, buffers, buffers[kernel.buffer]);
    });
  }
  const std::int64_t points = element_count(kernel.domain);
  const std::int64_t share = kernel.value->reduce_depth > 0 ? 1 << 10 : 1 << 16;
  parallel_for(ceil_div(points, share), [&](std::int64_t part) {
    evaluate_points(kernel, buffers, part * share, std::min(points, (part + 1) * share));
  });
}

Tensor evaluate_node(const Node& node, const std::vector<Tensor>& inputs) {
  if (const auto* constant = node.as<Constant>()) return constant->tensor;
  std::vector<Shape> shapes;
  std::vector<DType> types;
  for (const Tensor& input : inputs) {
    shapes.push_back(input.shape());
    types.push_back(input.type());
  }
  const auto by_address = [&](const Expr& expr) {
    return replace_loads(expr, [&](const Expr& read) {
      const int source = static_cast<int>(read->integer);
      return load(source, read->type, {flatten(read->operands, shapes[source])});
    });
  };
  Tensor result(node.type, node.shape);
  std::vector<Tensor> buffers = inputs;
  if (const auto* update = node.as<Update>()) {
    std::memcpy(result.mutable_data(), inputs[0].data(), result.bytes().size());
    buffers[0] = result;
    evaluate_kernel(
        {update->domain, update->steps, 0, by_address(flatten(update->target, node.shape)),
         by_address(update->value), by_address(update->condition)},
        buffers);
    return result;
  }
  buffers.push_back(result);
  evaluate_kernel({.domain = node.shape,
                   .buffer = static_cast<int>(inputs.size()),
                   .address = flatten(axis_variables(node.shape), node.shape),
                   .value = by_address(element_of(node, shapes, types))},
                  buffers);
  return result;
}

Tensor evaluate_constant(const Graph& graph, Value value) {
  ensure(graph[value].is_constant, "a constant");
  return evaluate_values(graph, {value}, {})[0];
}

TensorMap evaluate(const Graph& graph, const TensorMap& inputs) {
  std::vector<Value> wanted;
  for (const Output& output : graph.outputs()) {
    wanted.push_back(output.value);
    if (output.length) wanted.push_back(*output.length);
  }
  TensorMap given = inputs;
  for (const Value value : graph.inputs()) {
    const std::string& name = graph[value].as<Input>()->name;
    if (is_built_in_state(name)) given.try_emplace(name, graph.type(value), graph.shape(value));
  }
  const std::vector<Tensor> tensors = evaluate_values(graph, wanted, given);
  TensorMap outputs;
  auto next = tensors.begin();
  for (const Output& output : graph.outputs()) {
    Tensor& tensor = outputs[output.name] = *next++;
    if (output.length) tensor = cut_to_length(tensor, output.length_axis, (next++)->integer(0));
  }
  std::erase_if(outputs, [](const auto& each) { return is_built_in_state(each.first); });
  return outputs;
}

Tensor cut_to_length(const Tensor& tensor, int axis, std::int64_t length) {
  Shape shape = tensor.shape();
  const std::int64_t bound = shape.at(axis);
  shape[axis] = std::clamp<std::int64_t>(length, 0, bound);
  Tensor result(tensor.type(), shape);
  const size_t row = dense_strides(shape)[axis] * size_of(tensor.type());
  const size_t kept = shape[axis] * row;
  for (size_t block = 0; block * kept < result.bytes().size(); ++block) {
    std::memcpy(static_cast<char*>(result.mutable_data()) + block * kept,
                tensor.bytes().data() + block * bound * row, kept);
  }
  return result;
}

}  // namespace dynotune::ir
