#include "onnx/lowering.h"

#include <algorithm>

#include "base/cancellation.h"
#include "onnx/custom/calls.h"
#include "onnx/limits.h"
#include "onnx/node.h"
#include "onnx/operators.h"
#include "onnx/ops/elements.h"

namespace dynotune::onnx {
namespace {

/// An InputError that already names its node.
class NodeError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace

std::vector<Value> Lowering::run(const Block& block, const std::vector<Value>& arguments) {
  require(arguments.size() == block.inputs.size(), "its {} takes {} inputs, but gets {}",
          block.name, block.inputs.size(), arguments.size());
  count_work();
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (block.inputs[k] != kAbsent) values_[block.inputs[k]] = arguments[k];
  }
  for (const Call& call : block.calls) run(call);
  return results_of(block);
}

std::vector<Value> Lowering::results_of(const Block& block) const {
  std::vector<Value> results;
  for (const Slot slot : block.outputs) {
    require(value_of(slot).has_value(), "a graph's output has no name");
    results.push_back(*value_of(slot));
  }
  return results;
}

void Lowering::run(const Call& call) {
  try {
    count_work();
    lower(call);
  } catch (const NodeError&) {
    throw;
  } catch (const InputError& error) {
    fail<NodeError>("node '{}' ({}): {}", call.name, call.op, error.what());
  }
}

void Lowering::lower(const Call& call) {
  graph.set_origins(call.op == "Constant" ? std::vector<std::string>() : std::vector{call.name});
  Node node(call, *this);
  for (size_t k = 0; k < call.inputs.size() && !call.definition->takes_sequences; ++k) {
    require(!node.has_input(k) || sequence_of(node.input(k)) == nullptr,
            "its input {} is a sequence", k);
  }
  for (size_t k = 0; k < call.inputs.size() && !call.definition->takes_four_bits; ++k) {
    require(!node.has_input(k) || !has_four_bits(node.input(k)),
            "its input {} has type int4 or uint4, which it does not take", k);
  }
  const std::vector<Value> results =
      call.reference != nullptr ? lower_custom_call(call, node) : lower_over_ranges(call, node);
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    if (call.outputs[k] == kAbsent) continue;
    require(k < results.size(), "its output {} is not supported", k);
    values_[call.outputs[k]] = results[k];
  }
}

std::vector<Value> Lowering::lower_over_ranges(const Call& call, Node& node) {
  const Operator& definition = *call.definition;
  ranges.begin(call.name, definition.ranges == RangeUse::minds_padding);
  std::vector<Value> inputs;
  for (size_t k = 0; k < std::min(call.inputs.size(), definition.inputs_read); ++k) {
    if (node.has_input(k) && ranges.is_ranged(node.input(k))) inputs.push_back(node.input(k));
  }
  // A size that depends on data has no exact plan to fall back on, so any operator may pass it on.
  require(
      definition.ranges != RangeUse::none ||
          std::ranges::all_of(inputs, [&](Value each) { return ranges.has_computed_size(each); }),
      "this operator takes no ranges");
  if (definition.ranges == RangeUse::broadcasts) {
    const std::vector<Value> fitted = aligned(node, inputs);
    for (size_t k = 0; k < inputs.size(); ++k) node.substitute(inputs[k], fitted[k]);
    inputs = fitted;
  }
  std::vector<Value> results = definition.lower(node).values;
  ranges.follow();
  for (Value& result : results) result = ranges.sizes.restated(result);
  ranges.follow();
  // A load that was folded away would take its range with it.
  const auto ranged_factors = [&](Value value) {
    std::ptrdiff_t count = 0;
    for (const AxisSize& axis : ranges.shape_of(value))
      count += std::ranges::count_if(axis.factors(),
                                     [](const Expr& factor) { return factor->has_extent; });
    return count;
  };
  for (size_t k = 0; k < inputs.size() && definition.ranges != RangeUse::minds_padding; ++k) {
    require(ranged_factors(results[0]) >= ranged_factors(inputs[k]), "{}", kRangedAxisRefusal);
  }
  return results;
}

ir::Output Lowering::dense_output(const std::string& name, Value value) {
  if (!ranges.is_ranged(value)) return {.name = name, .value = value};
  const Call call{.name = name};
  Node node(call, *this);
  ranges.begin(name, true);
  value = compacted(node, value);
  const Index sizes = sizes_of(ranges.shape_of(value));
  if (!ranges.has_computed_size(value)) return {.name = name, .value = value, .sizes = sizes};
  // Callers allocate its room, which must not change with the plan that serves them.
  require(graph.extents.empty(), "the size of output '{}' depends on data", name);
  const auto varies = [](const Expr& size) { return size->has_extent; };
  require(std::ranges::count_if(sizes, varies) == 1,
          "output '{}' has more than one axis whose size depends on data", name);
  const auto size = std::ranges::find_if(sizes, varies);
  return {.name = name,
          .value = value,
          .length = filled(graph, DType::i64, {}, *size),
          .length_axis = static_cast<int>(size - sizes.begin())};
}

void Lowering::count_work() {
  throw_if_cancelled();
  require(std::max(++work_, graph.size()) <= kMaxUnrolledNodes,
          "the model has more than {} nodes once its loops are unrolled", kMaxUnrolledNodes);
}

std::optional<Value> Lowering::value_of(Slot slot) const {
  return slot == kAbsent ? std::nullopt : values_[slot];
}

Value Lowering::constant(const Literal& literal) {
  if (literal.weight && weights_.contains(*literal.weight)) return weights_[*literal.weight];
  Value value = graph.constant(literal.tensor, literal.weight);
  if (const auto& nibbles = literal.nibbles) {
    value = graph.map(nibbles->is_signed ? DType::i8 : DType::u8, nibbles->shape,
                      [&, bytes = value](const Index& at) {
                        const Expr code = unpacked(graph, bytes, {flatten(at, nibbles->shape)}, 4);
                        if (!nibbles->is_signed) return code;
                        return cast(ir::binary(Op::bit_xor, code, 8), DType::i8) - 8;
                      });
    four_bit_values_.insert(value);
  }
  if (literal.weight) weights_[*literal.weight] = value;
  return value;
}

Value Lowering::make_sequence(std::vector<Value> tensors) {
  for (const Value tensor : tensors)
    require(sequence_of(tensor) == nullptr, "sequences do not nest");
  // Each version of a growing sequence is kept.
  sequence_entries_ += tensors.size();
  require(sequence_entries_ <= size_t{64} * kMaxUnrolledNodes, "its sequences are too long");
  const Value placeholder = graph.constant(Tensor());
  sequences_[placeholder] = std::move(tensors);
  return placeholder;
}

const std::vector<Value>* Lowering::sequence_of(Value value) const {
  const auto found = sequences_.find(value);
  return found == sequences_.end() ? nullptr : &found->second;
}

TrueShape shape_in(const Binding& binding, const std::string& name) {
  const auto shape = binding.shapes.find(name);
  if (shape == binding.shapes.end()) fail<InputError>("input '{}' is missing", name);
  TrueShape sizes(shape->second.begin(), shape->second.end());
  for (int slot = 0; slot < std::ssize(binding.ranges); ++slot) {
    for (const auto& [input, axis] : binding.ranges[slot].axes) {
      if (input == name) sizes.at(axis) = ir::extent(slot, binding.ranges[slot].extent.range);
    }
  }
  return sizes;
}

}  // namespace dynotune::onnx
