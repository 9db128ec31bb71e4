#include "plan/epilogue.h"

#include <algorithm>
#include <cmath>

#include "ir/transform.h"

namespace dynotune {
namespace {

using ir::Expr;
using ir::is_accumulator;
using ir::Op;

/// `value` with the accumulator in place of `part`, if nothing else in it reads the accumulator.
std::optional<Expr> absorb(const Expr& value, const Expr& part) {
  const Expr marker = ir::load(ir::kAccumulator - 1, part->type, {});
  const auto swap = [](const Expr& in, const Expr& from, const Expr& to) {
    return ir::rewrite(in, [&](const Expr& each) { return each.same_as(from) ? to : each; });
  };
  const Expr marked = swap(value, part, marker);
  if (reads_accumulator(marked)) return std::nullopt;
  return swap(marked, marker, ir::load(ir::kAccumulator, part->type, {}));
}

/// Takes `accumulator + x` out of `value`, for the first x that `fits`.
void absorb_addend(Expr& value, const std::function<bool(const Expr&)>& fits) {
  std::optional<Expr> rest;
  ir::visit({value}, [&](const Expr& part) {
    if (rest || part->op != Op::add) return;
    const size_t side = is_accumulator(part.operand(0)) ? 0 : 1;
    if (!is_accumulator(part.operand(side)) || reads_accumulator(part.operand(1 - side))) return;
    if (auto without = absorb(value, part); without && fits(part.operand(1 - side))) rest = without;
  });
  if (rest) value = *rest;
}

double apply_activation(Activation activation, double x) {
  switch (activation) {
    case Activation::relu:
      return std::max(x, 0.0);
    case Activation::gelu:
      return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::tanh:
      return std::tanh(x);
    default:
      return x;
  }
}

/// Exporters spell each activation in many ways, so it is told by its values. That is sound for
/// smooth formulas only; one with a corner must be ReLU to the letter.
bool computes(const Expr& part, Activation activation) {
  if (activation == Activation::relu) {
    return part->op == Op::max && std::ranges::any_of(part->operands, is_accumulator) &&
           std::ranges::any_of(part->operands,
                               [](auto& x) { return ir::constant_value(x) == 0.0; });
  }
  bool smooth = part->free_variables == 0 && part->has_load;
  ir::visit({part}, [&](const Expr& each) {
    constexpr std::array kSmooth{Op::constant, Op::add, Op::sub,  Op::mul, Op::div,
                                 Op::neg,      Op::exp, Op::tanh, Op::erf, Op::sigmoid};
    smooth &= is_accumulator(each) || std::ranges::count(kSmooth, each->op) > 0;
  });
  return smooth && std::ranges::all_of(
                       std::array{-30.0, -2.7, -1.1, -0.3, 0.0, 0.6, 1.9, 2.7, 1e3}, [&](double x) {
                         const Expr at = ir::replace_loads(part, [x](const Expr& load) {
                           return ir::real_constant(load->type, x);
                         });
                         const double wanted = apply_activation(activation, x);
                         return std::abs(at->real - wanted) <= 2e-6 * (1 + std::abs(wanted));
                       });
}

}  // namespace

SplitEpilogue split_epilogue(const Region& region, const EpilogueAbilities& abilities,
                             DType result_type, const std::vector<int>& result_order) {
  SplitEpilogue split{.rest = region.kernel};
  if (region.reads_neighbours()) return split;
  Expr& value = split.rest.value;
  const Shape& shape = region.kernel.domain;
  const Expr dense = ir::dot(ir::axis_variables(shape), strides_in_order(shape, result_order));
  const size_t channel_axis =
      region.operation->visit([&](const ir::MatMul&) { return shape.size() - 1; },
                              [](const ir::Conv&) { return size_t{1}; },
                              [&](const ir::Attention&) { return shape.size() - 1; });
  const Expr channel = ir::axis_variables(shape)[channel_axis];

  const auto take_bias = [&](const Expr& addend) {
    if (!abilities.bias || split.bias || (addend->free_variables & ~channel->free_variables) != 0 ||
        !reads_only_constants(addend, region.buffers)) {
      return false;
    }
    split.bias = ir::substitute(addend, channel, ir::variable(0, shape[channel_axis]));
    return true;
  };
  const auto take_residual = [&](const Expr& addend) {
    if (!abilities.residual || split.residual) return false;
    const auto view = as_view(addend, shape, result_type, region.buffers);
    if (view && view->address(shape).same_as(dense)) split.residual = view;
    return split.residual.has_value();
  };
  absorb_addend(value, take_bias);
  absorb_addend(value, take_residual);
  absorb_addend(value, take_bias);

  std::optional<Expr> activated;
  ir::visit({value}, [&](const Expr& part) {
    for (const Activation activation : abilities.activations) {
      if (!computes(part, activation)) continue;
      if (auto rest = absorb(value, part)) {
        activated = rest;
        split.activation = activation;
      }
    }
  });
  if (activated) value = *activated;

  const ir::Kernel& kernel = region.kernel;
  // A library writes the padding too, for which the caller's tensor has no room.
  const bool has_room = ir::is_always(kernel.condition) || !region.buffers[kernel.buffer].is_port();
  if (is_accumulator(value) && kernel.address.same_as(dense) && has_room &&
      region.buffers[kernel.buffer].type == result_type) {
    split.destination = View{kernel.buffer, 0, ir::as_strided(dense, shape)->strides};
  }
  return split;
}

void finish_epilogue(const SplitEpilogue& split, const View& result, Emitter& emitter) {
  if (split.destination) return;
  const ir::Expr sums = ir::load(result.buffer, emitter.buffers()[result.buffer].type,
                                 {result.address(split.rest.domain)});
  emitter.loop(Region{.kernel = split.rest}.epilogue_of(sums));
}

}  // namespace dynotune
