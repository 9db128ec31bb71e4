#include "cpu/harness.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "cpu/backend.h"
#include "cpu/onednn/emit.h"
#include "ir/evaluate.h"

namespace dynotune::cpu {
namespace {

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::memcpy(copy.mutable_data(), tensor.data(), tensor.bytes().size());
  return copy;
}

Plan emit_plan(Backend& backend, const Example& example, const std::string& route,
               const std::string& name, bool compiled) {
  Choices choices(Route::parse(route));
  std::vector<Tactic> tactics = backend.tactics(example.region, choices);
  if (name == "onednn" && example.region.precision == Precision::int8)
    tactics = {{name, [&](Emitter& emitter) { emit_onednn(example.region, emitter); }}};
  const auto tactic =
      name.empty() ? tactics.begin() : std::ranges::find(tactics, name, &Tactic::name);
  if (tactic == tactics.end()) fail("no tactic '{}'", name);
  Emitter emitter(backend, choices, example.region.buffers);
  tactic->emit(emitter);
  Fragment fragment = emitter.finish();
  Plan plan{.buffers = fragment.buffers, .setup = fragment.setup, .steps = fragment.steps};
  for (const auto& [key, source] : fragment.sources) {
    plan.code[key] = compiled ? backend.compile(source) : SharedBytes::from(source);
  }
  backend.configure(plan, choices);
  return plan;
}

}  // namespace

int Example::add(ir::Buffer::Role role, DType type, std::int64_t count) {
  std::mt19937 random(values.size());
  std::uniform_real_distribution<double> uniform(-1, 1);
  Tensor tensor(type, {count});
  for (std::int64_t k = 0; k < count; ++k) {
    tensor.set_real(k, uniform(random) * (is_float(type) ? 1 : 3.9));
  }
  values.push_back(tensor);
  region.buffers.push_back({.role = role, .type = type, .count = count});
  return static_cast<int>(values.size()) - 1;
}

Example::Reader Example::tensor(const Shape& shape, DType type, ir::Buffer::Role role,
                                const std::vector<int>& order) {
  const int buffer = add(role, type, element_count(shape));
  return [=](const ir::Index& index) {
    return ir::load(buffer, type, {ir::dot(index, strides_in_order(shape, order))});
  };
}

void Example::store(const Shape& shape, const Reader& body, DType type,
                    const std::vector<int>& order) {
  const ir::Index at = ir::axis_variables(shape);
  const ir::Expr value = body(at);
  region.kernel = {.domain = shape,
                   .buffer = add(ir::Buffer::Role::scratch, type, element_count(shape)),
                   .address = ir::dot(at, strides_in_order(shape, order)),
                   .value = value};
}

Tensor Example::evaluated() const {
  std::vector<Tensor> buffers = values;
  Tensor& result = buffers[region.kernel.buffer];
  result = copy_of(result);
  ir::evaluate_kernel(region.as_loop(), buffers);
  return result;
}

std::vector<std::string> Outcome::runners() const {
  std::vector<std::string> names;
  for (const Step& step : plan.steps) {
    names.push_back(step.kind == kKernelStep ? step.parameters["by"].get<std::string>()
                                             : step.kind);
  }
  return names;
}

std::vector<std::string> tactic_names(const Example& example, const std::string& route) {
  Choices choices(Route::parse(route));
  std::vector<std::string> names;
  for (const Tactic& tactic : make_backend()->tactics(example.region, choices)) {
    names.push_back(tactic.name);
  }
  return names;
}

Plan plan_tactic(const Example& example, const std::string& route) {
  return emit_plan(*make_backend(), example, route, "", false);
}

Outcome run_tactic(const Example& example, const std::string& route, const std::string& name) {
  const auto backend = make_backend();
  Outcome outcome{emit_plan(*backend, example, route, name, true)};
  const Plan& plan = outcome.plan;
  std::vector<Tensor> tensors;
  std::vector<void*> addresses;
  for (const ir::Buffer& buffer : plan.buffers) {
    const bool is_given = tensors.size() < example.values.size();
    tensors.push_back(is_given ? copy_of(example.values[tensors.size()])
                               : Tensor(buffer.type, {buffer.count}));
    addresses.push_back(tensors.back().mutable_data());
    // NaN shows a read of what no step wrote.
    if (!is_given) std::memset(addresses.back(), 0xff, buffer.bytes());
  }
  for (const Step& step : plan.setup) {
    std::vector<void*> arguments;
    for (const Argument& argument : step.arguments) arguments.push_back(addresses[argument.buffer]);
    backend->run_setup(plan, step, arguments);
  }
  backend->prepare(plan, addresses)->run({}, nullptr);
  outcome.result = tensors[example.region.kernel.buffer];
  return outcome;
}

double difference(const Tensor& got, const Tensor& wanted) {
  double largest = 1e-30;
  double worst = 0;
  for (std::int64_t k = 0; k < wanted.count(); ++k) {
    const double a = got.real(k);
    const double b = wanted.real(k);
    if (std::isfinite(b)) largest = std::max(largest, std::abs(b));
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    worst = std::isnan(a - b) ? INFINITY : std::max(worst, std::abs(a - b));
  }
  return worst / largest;
}

void expect_every_tactic_right(const Example& example, double tolerance, const std::string& route) {
  const Tensor wanted = example.evaluated();
  for (const std::string& name : tactic_names(example, route)) {
    EXPECT_LE(difference(run_tactic(example, route, name).result, wanted), tolerance)
        << name << " on " << example.region.summary();
  }
}

}  // namespace dynotune::cpu
