#include "onnx/custom/calls.h"

#include <algorithm>

#include "custom/kernel.h"
#include "onnx/lowering.h"
#include "onnx/operators.h"
#include "onnx/ranges/computed_sizes.h"
#include "onnx/ranges/layout.h"

namespace dynotune::onnx {
namespace {

Json attribute_as_json(const Attribute& attribute) {
  if (attribute.literal) {
    const Tensor& tensor = attribute.literal->tensor;
    const Json items = is_float(tensor.type()) ? Json(tensor.reals()) : Json(tensor.integers());
    return tensor.shape().empty() ? items[0] : items;
  }
  const Json items = !attribute.reals.empty()   ? Json(attribute.reals)
                     : !attribute.texts.empty() ? Json(attribute.texts)
                                                : Json(attribute.integers);
  return attribute.is_list || items.size() != 1 ? items : items[0];
}

/// A graph is often right only for the types and sizes that it was exported with.
void require_declared(const Node& node, size_t position, const Declaration& declared) {
  require(!declared.has_type || declared.spec.type == node.type(position),
          "its reference takes {} as input '{}', not {}", name_of(declared.spec.type),
          declared.spec.name, name_of(node.type(position)));
  require_allowed_shape(declared.spec, node.shape(position));
}

/// Whether `results` read a true size in the nodes from `first` on. If not, those nodes give the
/// same elements when they are lowered at capacity, whatever the padding holds.
bool reads_true_sizes(const ir::Graph& graph, std::vector<Value> results, Value first) {
  for (std::set<Value> seen; !results.empty();) {
    const Value value = results.back();
    results.pop_back();
    if (value < first || !seen.insert(value).second) continue;
    ir::Node node = graph[value];
    node.valid = ir::always();
    if (std::ranges::any_of(ir::expressions_of(node),
                            [](const Expr& part) { return part->has_extent; }))
      return true;
    results.insert(results.end(), node.inputs.begin(), node.inputs.end());
  }
  return false;
}

CustomTensor described_input(const Node& node, size_t position) {
  constexpr std::int64_t kMostSettings = 16;
  CustomTensor input{.slot = position, .type = node.type(position)};
  input.shape = node.shape(position);
  const bool may_decide = input.type == DType::i32 || input.type == DType::i64 ||
                          element_count(input.shape) <= kMostSettings;
  const Value value = node.input(position);
  if (may_decide && (node.graph[value].is_constant || node.lowering.planning.has(value)))
    input.elements = node.known(position);
  return input;
}

/// The reference as a graph of its own, which holds the elements of its constants.
ir::Graph lone_reference(const Call& call, const std::vector<CustomTensor>& inputs,
                         const Lowering& outer) {
  Lowering lowering(outer.slot_count());
  std::vector<Value> arguments;
  for (const CustomTensor& input : inputs) {
    const Value port = lowering.graph.input(std::to_string(input.slot), input.type, input.shape);
    arguments.push_back(input.elements ? lowering.graph.constant(*input.elements) : port);
  }
  const std::vector<Value> results = lowering.run(call.blocks[0], arguments);
  require(!lowering.noise, "its reference draws random numbers, so no kernel can be checked");
  for (const Value result : results) {
    require(!lowering.ranges.is_ranged(result), "the size of a result depends on data");
    lowering.graph.add_output({std::to_string(lowering.graph.outputs().size()), result});
  }
  const ir::Graph graph = with_computed_sizes_loaded(lowering);
  ir::Graph whole;
  for (int number = 0; number < graph.size(); ++number) {
    ir::Node node = graph[static_cast<Value>(number)];
    if (auto* constant = std::get_if<ir::Constant>(&node.operation)) constant->weight.reset();
    whole.add(std::move(node));
  }
  for (const ir::Output& output : graph.outputs()) whole.add_output(output);
  return whole;
}

void describe(CustomCall& described, const Call& call, const Node& node,
              const std::vector<Value>& results) {
  described.kernel = call.kernel;
  for (const std::string& name : call.reference->attributes) {
    described.attributes[name] = node.has(name) ? attribute_as_json(node.attribute(name)) : Json();
  }
  for (size_t k = 0; k < node.input_count(); ++k) {
    if (node.has_input(k)) described.inputs.push_back(described_input(node, k));
  }
  described.reference = lone_reference(call, described.inputs, node.lowering);
  for (size_t k = 0; k < results.size(); ++k) {
    const ir::Node& result = described.reference[described.reference.outputs()[k].value];
    require(result.shape == node.graph.shape(results[k]), "{}", kRangedAxisRefusal);
    described.outputs.push_back({call.kernel->inputs().size() + k, result.type, result.shape});
  }
}

/// A state has a capacity in every plan, and a size that depends on data has a bound.
bool has_exact_plans(const Node& node, const std::vector<Value>& inputs) {
  return std::ranges::none_of(node.graph.extents, &ir::Extent::is_of_state) &&
         std::ranges::any_of(inputs, [&](Value input) {
           return node.ranges.is_ranged(input) && !node.ranges.has_computed_size(input);
         });
}

Value marked(Node& node, Value result, std::vector<Value> inputs, ir::Map mark) {
  const TrueShape sizes = node.ranges.shape_of(result);
  ir::Node copy{.type = node.graph.type(result), .shape = node.graph.shape(result)};
  mark.body = ir::load(0, copy.type, ir::axis_variables(copy.shape));
  copy.operation = std::move(mark);
  inputs.insert(inputs.begin(), result);
  copy.inputs = std::move(inputs);
  return node.ranges.set(node.graph.add(std::move(copy)), sizes);
}

}  // namespace

void bind_custom_call(Call& call, const Function& reference, const CustomDefinition& definition) {
  static const Operator kCustom{.ranges = RangeUse::minds_padding};
  const size_t inputs = reference.body.inputs.size();
  const size_t outputs = reference.body.outputs.size();
  const auto require_fit = [&](bool fits, std::string_view who, size_t taken, size_t given) {
    require(fits, "{} has {} inputs and {} outputs, but the reference of {} has {} and {}", who,
            taken, given, call.op, inputs, outputs);
  };
  require_fit(call.inputs.size() <= inputs && call.outputs.size() <= outputs,
              fmt::format("node '{}'", call.name), call.inputs.size(), call.outputs.size());
  if (const auto& kernel = definition.kernel) {
    require_fit(kernel->inputs().size() == inputs && kernel->outputs().size() == outputs,
                "the kernel", kernel->inputs().size(), kernel->outputs().size());
  }
  for (const auto& [name, attribute] : call.attributes) {
    require(reference.attributes.contains(std::string(name)),
            "node '{}' has the attribute '{}', which {} does not declare", call.name, name,
            call.op);
  }
  for (const Attribute& fallback : reference.defaults)
    call.attributes.emplace(fallback.name, &fallback);
  call.inputs.resize(inputs, kAbsent);
  call.definition = &kCustom;
  // Exporters often declare no version for a domain of their own.
  call.opset = std::max<std::int64_t>(call.opset, 1);
  call.reference = &reference;
  call.kernel = definition.kernel;
}

std::vector<Value> lower_custom_call(const Call& call, Node& node) {
  const ir::Graph& graph = node.graph;
  node.ranges.begin(call.name, true);
  std::vector<Value> inputs;
  for (size_t k = 0; k < node.input_count(); ++k) {
    if (!node.has_input(k)) continue;
    if (call.kernel) node.substitute(node.input(k), compacted(node, node.input(k)));
    require_declared(node, k, call.reference->body.inputs[k]);
    inputs.push_back(node.input(k));
  }
  const auto first = static_cast<Value>(graph.size());
  std::vector<Value> results = node.run(call.blocks[0].name, inputs);
  const auto is_empty = [&](Value value) { return element_count(graph.shape(value)) == 0; };
  if (!call.kernel || std::ranges::any_of(inputs, is_empty) ||
      std::ranges::any_of(results, is_empty) ||
      std::ranges::all_of(results, [&](Value value) { return graph[value].is_constant; })) {
    return results;
  }

  const auto described = std::make_shared<CustomCall>();
  described->op = call.op;
  described->node = call.name;
  try {
    const auto is_ranged = [&](Value input) { return node.ranges.is_ranged(input); };
    require(std::ranges::none_of(inputs, is_ranged) || !reads_true_sizes(graph, results, first),
            "its kernel cannot work along an axis that has a range, or whose size depends on data");
    describe(*described, call, node, results);
  } catch (const InputError& error) {
    if (has_exact_plans(node, inputs)) throw;
    described->refusal = error.what();
  }
  // The kernel works on the padding too, where an index left from an earlier run could lead astray.
  for (Value& input : inputs) {
    if (described->refusal.empty()) input = at_capacity(node, input, 0);
  }
  for (int k = 0; k < std::ssize(results); ++k)
    results[k] = marked(node, results[k], inputs, {.custom = described, .custom_output = k});
  return results;
}

}  // namespace dynotune::onnx
