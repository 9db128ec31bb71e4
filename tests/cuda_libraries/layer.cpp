#include "cuda_libraries/layer.h"

#include <random>

#include "base/error.h"
#include "ir/evaluate.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// Keeps each loop for the evaluator.
struct LoopRecorder : Backend {
  std::vector<ir::Kernel> loops;

  void emit_loop(const ir::Kernel& kernel, Emitter& emitter) override {
    emitter.add({.kind = "loop", .parameters = loops.size(), .arguments = {{kernel.buffer, true}}});
    loops.push_back(kernel);
  }

  const DeviceInfo& device() const override { fail("unused"); }
  Target target(const Route& /*route*/) const override { return {}; }
  std::string library_version(const std::string&) override { return {}; }
  std::vector<Tactic> tactics(const Region&, Choices&) override { return {}; }
  SharedBytes compile(const std::string&) override { return {}; }
  bool configure(Plan&, Choices&) override { return false; }
  DeviceMemory allocate(size_t) override { return {}; }
  DeviceMemory upload(const SharedBytes&) override { return {}; }
  void copy(void*, const void*, size_t, void*) override {}
  void synchronize(void*) override {}
  std::shared_ptr<void> make_stream() override { return {}; }
  bool is_on_device(const void*) override { return false; }
  void run_setup(const Plan&, const Step&, const std::vector<void*>&) override {}
  std::unique_ptr<Executor> prepare(const Plan&, std::vector<void*>) override { return {}; }
};

Tensor poisoned(const ir::Buffer& buffer) {
  Tensor tensor(buffer.type, {buffer.count});
  std::memset(tensor.mutable_data(), 0xff, buffer.bytes());
  return tensor;
}

}  // namespace

ir::Expr Layer::tensor(Role role, DType type, const Shape& shape, const std::vector<int>& order) {
  std::mt19937 random(contents.size());
  std::vector<double> values(element_count(shape));
  const double low = type == DType::u8 ? 0 : type == DType::i8 ? -128 : -1;
  const double high = low + (is_float(type) ? 2 : 256);
  for (double& value : values) value = std::uniform_real_distribution(low, high)(random);
  contents.push_back(Tensor::of_reals(type, {std::ssize(values)}, values));
  region.buffers.push_back({.role = role, .type = type, .count = std::ssize(values)});
  return ir::load(static_cast<int>(contents.size()) - 1, type,
                  {ir::dot(ir::axis_variables(shape), strides_in_order(shape, order))});
}

ir::Expr Layer::matmul(Precision precision, const Operand& left, const Operand& right) {
  region.operation = ir::MatMul{};
  region.precision = precision;
  region.operands = {left, right};
  region.kernel.domain = left.shape;
  region.kernel.domain.back() = right.shape.back();
  return ir::load(ir::kAccumulator, traits_of(precision).accumulator, {});
}

ir::Expr Layer::conv(Precision precision, const ir::Conv& conv, const Operand& input,
                     const Shape& weights) {
  ir::Expr sum =
      matmul(precision, input, {weights, input.type, tensor(Role::weight, DType::f32, weights)});
  region.operation = conv;
  region.kernel.domain = conv.result_shape({input.shape, weights});
  return sum;
}

ir::Expr Layer::per_channel(size_t axis) {
  Shape shape(region.kernel.domain.size(), 1);
  shape[axis] = region.kernel.domain[axis];
  return tensor(Role::weight, DType::f32, shape);
}

void Layer::store(const ir::Expr& value, DType type, const std::vector<int>& order) {
  const ir::Expr place = tensor(Role::scratch, type, region.kernel.domain, order);
  region.kernel.buffer = static_cast<int>(place->integer);
  region.kernel.address = place.operand(0);
  region.kernel.value = value;
}

Outcome run_tactic(const Layer& layer, const Tactic& tactic, const StepRunner& run_step) {
  LoopRecorder recorder;
  Choices choices({});
  Emitter emitter(recorder, choices, layer.region.buffers);
  tactic.emit(emitter);
  Outcome outcome{emitter.finish()};

  const int result = layer.region.kernel.buffer;
  std::vector<Tensor> buffers = layer.contents;
  buffers[result] = poisoned(layer.region.buffers[result]);
  while (buffers.size() < outcome.fragment.buffers.size()) {
    buffers.push_back(poisoned(outcome.fragment.buffers[buffers.size()]));
  }
  for (const auto* steps : {&outcome.fragment.setup, &outcome.fragment.steps}) {
    for (const Step& step : *steps) {
      std::vector<Tensor> arguments;
      arguments.reserve(step.arguments.size());
      for (const Argument& argument : step.arguments) arguments.push_back(buffers[argument.buffer]);
      if (step.kind == "loop") {
        ir::evaluate_kernel(recorder.loops[step.parameters], buffers);
      } else {
        run_step(step, arguments);
      }
    }
  }

  ir::evaluate_kernel(layer.region.as_loop(), layer.contents);
  double difference = 0;
  double norm = 0;
  for (std::int64_t at = 0; at < buffers[result].count(); ++at) {
    difference += std::pow(buffers[result].real(at) - layer.contents[result].real(at), 2);
    norm += std::pow(layer.contents[result].real(at), 2);
  }
  outcome.error = std::sqrt(difference / norm);
  return outcome;
}

double tolerance_for(const Region& region) {
  if (region.precision == Precision::fp32 || region.precision == Precision::int8) return 1e-5;
  return region.precision == Precision::bf16 ? 1e-2 : 2e-3;
}

}  // namespace dynotune::cuda
