#include "cuda/libraries/modules/cudnn/convolution_graph.h"

#include <limits>

#include "cuda/libraries/modules/cudnn/tensors.h"

namespace dynotune::cuda::cudnn {
namespace {

class Tensors {
 public:
  explicit Tensors(const Convolution& problem) : problem_(problem) {}

  Descriptor stored(Slot slot, const Shape& shape) const {
    return describe(id_of(slot), problem_.type, shape).finalize();
  }

  /// What one operation hands to the next, or the result if it is the last.
  Descriptor output(bool last) {
    if (last) return stored(Slot::result, problem_.result);
    return describe(++last_id_, DType::f32, problem_.result)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
        .finalize();
  }

 private:
  Descriptor describe(std::int64_t id, DType type, const Shape& shape) const {
    const auto order = problem_.channels_last ? channels_last(shape.size()) : std::vector<int>{};
    return describe_tensor(id, type, shape, strides_in_order(shape, order));
  }

  const Convolution& problem_;
  std::int64_t last_id_ = id_of(Slot::workspace);
};

Descriptor convolve(const Convolution& problem, const Tensors& tensors, const Descriptor& output) {
  const Descriptor geometry =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::ssize(problem.pads))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, problem.pads)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, problem.pads)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, problem.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, problem.strides)
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
             {tensors.stored(Slot::left, problem.input)})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             {tensors.stored(Slot::right, problem.weights)})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {output})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {geometry})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// Not finalized, so that it can be given a second operand.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& input, const Descriptor& output) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    function.set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE, 0.0)
        .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE, 0.0)
        .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE,
             double{std::numeric_limits<float>::max()});
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalize()})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F);
}

Descriptor add(const Descriptor& input, const Descriptor& addend, float factor,
               const Descriptor& output) {
  return pointwise(CUDNN_POINTWISE_ADD, input, output)
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {addend})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, factor)
      .finalize();
}

}  // namespace

Descriptor convolution_graph(const Convolution& problem, cudnnHandle_t handle) {
  Tensors tensors(problem);
  const Descriptor sum = tensors.output(!problem.bias);
  std::vector<Descriptor> operations{convolve(problem, tensors, sum)};
  if (problem.bias) {
    // The precompiled engines match this one order, always with a residual. They do not read one
    // whose factor is 0.
    Shape bias(problem.result.size(), 1);
    bias[1] = problem.result[1];
    const Descriptor joined = tensors.output(false);
    const Descriptor biased = tensors.output(!problem.relu);
    operations.push_back(
        add(sum, tensors.stored(Slot::residual, problem.result), problem.residual ? 1 : 0, joined));
    operations.push_back(add(joined, tensors.stored(Slot::bias, bias), 1, biased));
    if (problem.relu) {
      operations.push_back(
          pointwise(CUDNN_POINTWISE_RELU_FWD, biased, tensors.output(true)).finalize());
    }
  }
  return graph_of(operations, handle);
}

Descriptor convolution_arguments(const Convolution& problem, const Pointers& pointers) {
  std::map<Slot, void*> addresses;
  for (const Slot slot : {Slot::left, Slot::right, Slot::result}) addresses[slot] = pointers[slot];
  if (problem.bias) {
    addresses[Slot::bias] = pointers[Slot::bias];
    addresses[Slot::residual] = pointers[problem.residual ? Slot::residual : Slot::result];
  }
  return arguments_of(addresses, pointers[Slot::workspace]);
}

}  // namespace dynotune::cuda::cudnn
