#include <algorithm>

#include "base/error.h"
#include "cuda/libraries/library_step.h"
#include "cuda/libraries/problems.h"
#include "cuda/libraries/tactics.h"

namespace dynotune::cuda {
namespace {

struct ConvolutionOptions {
  std::int64_t channels = 0;  ///< of the input, with any padding
  bool fused = true;
};

ir::Expr dense_address(const Shape& shape, const std::vector<int>& order) {
  return ir::dot(ir::axis_variables(shape), strides_in_order(shape, order));
}

std::optional<View> dense_view(const Operand& operand, const std::vector<int>& order,
                               const std::vector<ir::Buffer>& buffers) {
  auto view = as_view(operand, buffers);
  if (!view || view->offset * size_of(operand.type) % 16 != 0) return std::nullopt;
  const ir::Expr dense = dense_address(operand.shape, order) + view->offset;
  return view->address(operand.shape).same_as(dense) ? view : std::nullopt;
}

/// Channels last, unless the input and the result both lie the other way.
std::vector<int> convolution_order(const Region& region) {
  const Shape& shape = region.kernel.domain;
  const auto lies_in = [&](const std::vector<int>& order) {
    return dense_view(region.operands[0], order, region.buffers) &&
           region.kernel.address.same_as(dense_address(shape, order));
  };
  const std::vector<int> last = channels_last(shape.size());
  return lies_in({}) && !lies_in(last) ? std::vector<int>{} : last;
}

View place_tensor(const Operand& operand, const Shape& padded, const Shape& before,
                  const std::vector<int>& order, Emitter& emitter) {
  const auto view = dense_view(operand, order, emitter.buffers());
  if (view && padded == operand.shape) return *view;
  return emitter.materialize(operand.type, padded,
                             zero_padded(operand.element, operand.shape, padded, before), order);
}

/// cuDNN has no convolution over one axis.
Convolution with_two_axes_at_least(Convolution problem) {
  if (problem.strides.size() > 1) return problem;
  for (Shape* sizes :
       {&problem.input, &problem.weights, &problem.result, &problem.strides, &problem.dilations}) {
    sizes->insert(sizes->end() - 1, 1);
  }
  problem.pads.insert(problem.pads.begin(), 0);
  return problem;
}

/// What its precompiled engines can fuse; the others would compile for seconds at every load.
std::optional<SplitEpilogue> fused_epilogue(const Region& region, const std::vector<int>& order) {
  SplitEpilogue split =
      split_epilogue(region, {.bias = true, .residual = true, .activations = {Activation::relu}},
                     region.operands[0].type, order);
  const bool does_something = split.bias || split.residual || split.activation != Activation::none;
  if (!split.destination || !does_something) return std::nullopt;
  if (!split.bias) split.bias = 0.0;
  return split;
}

void emit_convolution(const Region& region, const ConvolutionOptions& options,
                      const AlgorithmChoice& choice, Emitter& emitter) {
  const ir::Conv& conv = *region.as<ir::Conv>();
  const std::vector<int> order = convolution_order(region);
  Convolution problem{.input = region.operands[0].shape,
                      .weights = region.operands[1].shape,
                      .result = region.kernel.domain,
                      .strides = conv.strides,
                      .dilations = conv.dilations,
                      .pads = conv.pads_before,
                      .channels_last = !order.empty(),
                      .type = region.operands[0].type,
                      .tf32 = region.precision == Precision::tf32};
  problem.input[1] = options.channels;
  problem.weights[1] = options.channels / conv.groups;

  // cuDNN pads both sides alike. Where that gives another size, the input is padded for it.
  Shape before(problem.input.size(), 0);
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const std::int64_t window = (problem.weights[axis + 2] - 1) * conv.dilations[axis] + 1;
    const std::int64_t slack = problem.input[axis + 2] + 2 * problem.pads[axis] - window;
    if (slack >= 0 && slack / conv.strides[axis] + 1 == problem.result[axis + 2]) continue;
    before[axis + 2] = std::exchange(problem.pads[axis], 0);
    problem.input[axis + 2] += conv.pads_before[axis] + conv.pads_after[axis];
  }
  std::map<Slot, View> views{
      {Slot::left, place_tensor(region.operands[0], problem.input, before, order, emitter)},
      {Slot::right, place_tensor(region.operands[1], problem.weights, {}, order, emitter)}};

  std::vector<SplitEpilogue> splits{split_epilogue(region, {}, problem.type, order)};
  if (const auto fused = fused_epilogue(region, order); fused && options.fused) {
    splits.insert(splits.begin(), *fused);
  }
  for (const SplitEpilogue& split : splits) {
    problem.bias = split.bias.has_value();
    problem.residual = split.residual.has_value();
    problem.relu = split.activation == Activation::relu;
    const Json stored = problem_to_json(with_two_axes_at_least(problem));
    const std::optional<Algorithm> algorithm = choice.find(stored);
    if (!algorithm) continue;

    const View result = views[Slot::result] =
        split.destination
            ? *split.destination
            : View{.buffer = emitter.scratch(problem.type, element_count(problem.result)),
                   .strides = strides_in_order(problem.result, order)};
    if (split.residual) views[Slot::residual] = *split.residual;
    if (split.bias) {
      views[Slot::bias] = emitter.materialize(problem.type, {problem.result[1]}, *split.bias);
    }
    emit_library_call(kCudnn, stored, *algorithm, std::move(views), emitter);
    finish_epilogue(split, result, emitter);
    return;
  }
  fail<TacticUnsuited>("cuDNN has no engine for {}", region.summary());
}

/// Tensor cores want 16 bytes of channels, and cuDNN has kernels for an image padded to four.
std::vector<std::int64_t> channel_counts(const Region& region) {
  const Operand& input = region.operands[0];
  const std::int64_t channels = input.shape[1];
  if (region.as<ir::Conv>()->groups > 1 || region.precision == Precision::fp32 ||
      convolution_order(region).empty()) {
    return {channels};
  }
  const std::int64_t aligned = round_up(channels, 16 / size_of(input.type));
  if (channels <= 4 && aligned > 4) return {4, aligned};
  return {aligned};
}

}  // namespace

bool is_library_convolution(const Region& region) {
  const auto* conv = region.as<ir::Conv>();
  return conv != nullptr && conv->strides.size() <= 3 && size_of(region.operands[0].type) > 1;
}

std::vector<Tactic> convolution_tactics(const TacticRequest& request, VendorLibrary& library) {
  const Region& region = request.region;
  const std::vector<std::int64_t> paddings = channel_counts(region);
  // A product shares its candidates with cuBLASLt.
  const auto shares = std::ssize(paddings) * (is_product(region) ? 2 : 1);
  const auto count = static_cast<int>(ceil_div(algorithms_at(request.effort), shares));
  // The bare convolution has more engines, which can be worth a second kernel.
  const int bare = fused_epilogue(region, convolution_order(region)) ? count / 3 : 0;

  std::vector<Tactic> tactics;
  for (const bool fused : {true, false}) {
    for (const std::int64_t channels : paddings) {
      const ConvolutionOptions options{channels, fused};
      std::string name = fmt::format("{}{}", kCudnn, fused ? "" : ":bare");
      if (channels != region.operands[0].shape[1]) name += fmt::format(":c{}", channels);
      std::ranges::move(ranked_tactics(name, fused ? count - bare : bare, library, request,
                                       [&region, options](const auto& choice, Emitter& emitter) {
                                         emit_convolution(region, options, choice, emitter);
                                       }),
                        std::back_inserter(tactics));
    }
  }
  return tactics;
}

}  // namespace dynotune::cuda
