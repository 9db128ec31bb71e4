#include "cpu/onednn/emit.h"

#include <algorithm>
#include <array>

#include "cpu/onednn/library.h"
#include "cpu/products/operands.h"
#include "ir/transform.h"
#include "plan/epilogue.h"

namespace dynotune::cpu {
namespace {

class StepBuilder {
 public:
  Json& parameters() { return step_.parameters; }
  const Step& step() const { return step_; }

  void add(const std::string& role, const Shape& shape, View view) {
    auto argument = std::ranges::find(step_.arguments, view.buffer, &Argument::buffer);
    if (argument == step_.arguments.end())
      argument = step_.arguments.insert(argument, {view.buffer});
    argument->written |= role == "result";
    step_.parameters[role] = {{"shape", shape},
                              {"strides", view.strides},
                              {"offset", view.offset},
                              {"argument", argument - step_.arguments.begin()}};
  }

 private:
  Step step_{.kind = std::string(kOneDnnStep), .parameters = Json::object()};
};

struct Placed {
  Shape shape;
  View view;
};

/// Dense in `order`, with the strides that oneDNN expects on axes of size 1 too.
Placed dense_operand(const Operand& operand, const std::vector<int>& order, Emitter& emitter) {
  const Shape strides = strides_in_order(operand.shape, order);
  const auto is_dense = [&](const View& view) {
    return view.address(operand.shape)
        .same_as(View{0, view.offset, strides}.address(operand.shape));
  };
  std::optional<View> view = is_float(operand.type) ? float_view(operand, order, is_dense, emitter)
                                                    : as_view(operand.element, operand.shape,
                                                              operand.type, emitter.buffers());
  if (!view || !is_dense(*view))
    view = emitter.materialize(operand.type, operand.shape, operand.element, order);
  view->strides = strides;
  return {operand.shape, *view};
}

/// A matmul's right side with size 1 on the batch axes that it is the same along.
Operand without_repeats(Operand right) {
  const ir::Index at = ir::axis_variables(right.shape);
  for (size_t axis = 0; axis + 2 < at.size(); ++axis) {
    if (!right.element.depends_on(at[axis])) right.shape[axis] = 1;
  }
  return right;
}

Placed weights_of(const Region& region, Emitter& emitter) {
  const auto* conv = region.as<ir::Conv>();
  if (conv == nullptr) return dense_operand(without_repeats(region.operands[1]), {}, emitter);
  Placed weights = dense_operand(region.operands[1], {}, emitter);
  if (conv->groups > 1) {
    weights.shape[0] /= conv->groups;
    weights.shape.insert(weights.shape.begin(), conv->groups);
    weights.view.strides = dense_strides(weights.shape);
  }
  return weights;
}

Json describe_operation(const Region& region, Activation activation) {
  constexpr std::array kNames{"", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"};
  Json operation{{"operation", "matmul"},
                 {"activation", kNames.at(static_cast<size_t>(activation))}};
  operation["operations"] = std::ceil(region.flops() / 8);
  if (region.precision == Precision::int8) operation["codes"] = name_of(region.operands[0].type);
  if (const auto* conv = region.as<ir::Conv>()) {
    operation.update({{"operation", "conv"},
                      {"strides", conv->strides},
                      {"dilations", conv->dilations},
                      {"pads_before", conv->pads_before},
                      {"pads_after", conv->pads_after}});
  }
  return operation;
}

/// Adds a step that packs `weights` for the call that `parameters` describe.
View packed_weights(const Json& parameters, const Placed& weights, Emitter& emitter) {
  StepBuilder packer;
  packer.parameters() = parameters;
  packer.parameters()["packs"] = true;
  packer.add("weights", weights.shape, weights.view);
  const std::int64_t count = ceil_div(onednn().packed_bytes(packer.parameters()), sizeof(float));
  const int buffer = emitter.buffers()[weights.view.buffer].is_constant()
                         ? emitter.derived(DType::f32, count)
                         : emitter.scratch(DType::f32, count);
  const Json& result = parameters.at("result");
  packer.add("result", result.at("shape"), {buffer, 0, result.at("strides")});
  emitter.add(packer.step());
  return {buffer, 0, weights.view.strides};
}

}  // namespace

void emit_onednn(const Region& region, Emitter& emitter) {
  const bool is_conv = region.as<ir::Conv>() != nullptr;
  const Shape& shape = region.kernel.domain;
  const std::vector<int> order = is_conv ? channels_last(shape.size()) : std::vector<int>{};
  const Shape strides = strides_in_order(shape, order);
  const DType sums = traits_of(region.precision).accumulator;
  EpilogueAbilities abilities;
  if (is_float(sums)) {
    abilities = {.bias = true,
                 .residual = true,
                 .activations = {Activation::relu, Activation::gelu, Activation::gelu_tanh,
                                 Activation::silu, Activation::sigmoid, Activation::tanh}};
  }
  const SplitEpilogue split = split_epilogue(region, abilities, sums, order);
  StepBuilder call;
  call.parameters() = describe_operation(region, split.activation);
  const Placed source = dense_operand(region.operands[0], order, emitter);
  call.add("source", source.shape, source.view);
  const View result{
      split.destination ? split.destination->buffer : emitter.scratch(sums, element_count(shape)),
      0, strides};
  call.add("result", shape, result);
  if (split.bias) {
    const Shape channels{is_conv ? shape[1] : shape.back()};
    Placed bias = dense_operand({channels, DType::f32, *split.bias}, {}, emitter);
    if (!is_conv) bias.shape.insert(bias.shape.begin(), shape.size() - 1, 1);
    call.add("bias", bias.shape, {bias.view.buffer, bias.view.offset, dense_strides(bias.shape)});
  }
  if (split.residual)
    call.add("residual", shape, {split.residual->buffer, split.residual->offset, strides});

  Placed weights = weights_of(region, emitter);
  if (is_conv || emitter.buffers()[weights.view.buffer].is_constant()) {
    weights.view = packed_weights(call.parameters(), weights, emitter);
    call.parameters()["packed"] = true;
  }
  call.add("weights", weights.shape, weights.view);
  emitter.add(call.step());
  finish_epilogue(split, result, emitter);
}

}  // namespace dynotune::cpu
