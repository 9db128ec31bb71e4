#include "plan/custom_bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/error.h"
#include "custom/kernel.h"
#include "measure/statistics.h"
#include "region/custom_region.h"

namespace dynotune {
namespace {

constexpr size_t kGuardBytes = 4096;
/// Large and finite in every type, so an element that is never written is wrong even where the
/// reference gives NaN, 0 or -1.
constexpr char kUnwritten = 0x7b;

/// Wider integers are likely to be indices, for which little else is sure to be valid.
std::array<double, 2> usual_range(DType type) {
  if (is_float(type)) return {-1, 1};
  if (type == DType::i8) return {INT8_MIN, INT8_MAX};
  return {0, type == DType::u8 ? UINT8_MAX : 1.0};
}

Tensor made_up_input(const CustomCall& call, const CustomTensor& input) {
  if (input.elements) return *input.elements;
  const auto [least, most] =
      call.kernel->check_range(call, input.slot).value_or(usual_range(input.type));
  Tensor tensor(input.type, input.shape);
  std::mt19937 random(input.slot);
  std::uniform_real_distribution<double> share;
  for (std::int64_t at = 0; at < tensor.count(); ++at) {
    if (is_float(input.type)) {
      tensor.set_real(at, least + share(random) * (most - least));
    } else {
      tensor.set_integer(
          at, truncate_to_integer(std::floor(least + share(random) * (most - least + 1))));
    }
  }
  return tensor;
}

/// By the narrowest float that the operator touches.
double usual_tolerance(const CustomCall& call) {
  double tolerance = 1e-4;
  for (const CustomTensor& tensor : call.tensors()) {
    if (tensor.type == DType::f16) tolerance = std::max(tolerance, 1e-2);
    if (tensor.type == DType::bf16) tolerance = std::max(tolerance, 5e-2);
  }
  return tolerance;
}

std::string element_text(const Tensor& tensor, std::int64_t at) {
  const size_t size = size_of(tensor.type());
  if (tensor.bytes().substr(at * size, size) == std::string(size, kUnwritten)) return "not written";
  return is_float(tensor.type()) ? fmt::format("{:.6g}", tensor.real(at))
                                 : std::to_string(tensor.integer(at));
}

/// An element may be off by `tolerance` times its own size plus the tensor's root mean square,
/// since a sum that cancels keeps the error of its terms. Integers must be equal.
std::string difference(const Tensor& result, const Tensor& expected, double tolerance) {
  double squares = 0;
  std::int64_t finite = 0;
  for (std::int64_t at = 0; at < expected.count(); ++at) {
    const double value = expected.real(at);
    if (!std::isfinite(value)) continue;
    squares += value * value;
    ++finite;
  }
  if (finite == 0)
    return "cannot be checked, since the reference gives no finite element; set check.values";
  const double typical = std::sqrt(squares / static_cast<double>(finite));
  const size_t size = size_of(expected.type());
  const auto agrees = [&](std::int64_t at) {
    if (result.bytes().substr(at * size, size) == expected.bytes().substr(at * size, size))
      return true;
    const double wanted = expected.real(at);
    if (std::isnan(wanted)) return std::isnan(result.real(at));
    return is_float(expected.type()) && std::isfinite(wanted) &&
           std::abs(result.real(at) - wanted) <= tolerance * (std::abs(wanted) + typical);
  };
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t at = 0; at < expected.count(); ++at) {
    if (!agrees(at) && wrong++ == 0) first = at;
  }
  if (wrong == 0) return {};
  return fmt::format("is wrong in {} of {} elements: number {} is {}, and the reference gives {}",
                     wrong, expected.count(), first, element_text(result, first),
                     element_text(expected, first));
}

Tensor between_guards(const std::string& image, const ir::Buffer& buffer) {
  return {
      buffer.type, {buffer.count}, SharedBytes::from(image.substr(kGuardBytes, buffer.bytes()))};
}

}  // namespace

CustomBench::CustomBench(Backend& backend, Route conditions, const Region& region,
                         const Fragment& reference, const Code& code)
    : backend_(backend),
      conditions_(std::move(conditions)),
      region_(region),
      stream_(backend.make_stream()) {
  const CustomCall& call = *region.custom->call;
  tolerance_ = call.kernel->tolerance().value_or(usual_tolerance(call));
  for (const CustomTensor& input : call.inputs) contents_.push_back(made_up_input(call, input));
  while (contents_.size() < region.buffers.size())
    contents_.push_back(region.buffers[contents_.size()].literal);
  run(reference, code);
  for (size_t buffer = 0; buffer < contents_.size(); ++buffer) {
    if (region.custom->writes(buffer))
      contents_[buffer] = between_guards(last_image(buffer), region.buffers[buffer]);
  }
}

std::string CustomBench::first_image(size_t buffer) const {
  std::string image(plan_.buffers[buffer].bytes() + 2 * kGuardBytes, kUnwritten);
  if (buffer < contents_.size() && !region_.custom->writes(buffer))
    contents_[buffer].bytes().copy(&image[kGuardBytes], plan_.buffers[buffer].bytes());
  return image;
}

std::string CustomBench::last_image(size_t buffer) {
  std::string image(plan_.buffers[buffer].bytes() + 2 * kGuardBytes, '\0');
  backend_.copy(image.data(), memory_[buffer].get(), image.size(), stream_.get());
  backend_.synchronize(stream_.get());
  return image;
}

std::string CustomBench::name_of_buffer(size_t buffer) const {
  const CustomCall& call = *region_.custom->call;
  if (buffer < call.inputs.size())
    return fmt::format("input '{}'", call.kernel->inputs()[call.inputs[buffer].slot]);
  if (!region_.custom->writes(buffer)) return "the workspace";
  return fmt::format("output '{}'", call.kernel->outputs()[buffer - call.inputs.size()]);
}

void CustomBench::run(const Fragment& fragment, const Code& code) {
  plan_ = {.buffers = region_.buffers};
  std::vector<int> own(region_.buffers.size());
  std::iota(own.begin(), own.end(), 0);
  append_fragment(plan_, fragment, own, code);
  for (int number = 1; number < std::ssize(plan_.steps); ++number)
    plan_.steps[number].after = {number - 1};
  plan_.offsets.resize(plan_.buffers.size());
  Choices choices(conditions_);
  backend_.configure(plan_, choices);

  memory_.resize(std::min(memory_.size(), own.size()));
  addresses_.clear();
  for (size_t buffer = 0; buffer < plan_.buffers.size(); ++buffer) {
    // Here the ports are buffers like any other.
    if (plan_.buffers[buffer].is_port()) plan_.buffers[buffer].role = ir::BufferRole::scratch;
    const std::string image = first_image(buffer);
    if (buffer == memory_.size()) memory_.push_back(backend_.allocate(image.size()));
    backend_.copy(memory_[buffer].get(), image.data(), image.size(), stream_.get());
    backend_.synchronize(stream_.get());
    addresses_.push_back(static_cast<char*>(memory_[buffer].get()) + kGuardBytes);
  }
  for (const Step& step : plan_.setup) {
    std::vector<void*> arguments;
    arguments.reserve(step.arguments.size());
    for (const Argument& argument : step.arguments)
      arguments.push_back(addresses_[argument.buffer]);
    backend_.run_setup(plan_, step, arguments);
  }
  const std::unique_ptr<Executor> executor = backend_.prepare(plan_, addresses_);
  executor->run({}, stream_.get());
  backend_.synchronize(stream_.get());
}

std::string CustomBench::fault_of(const Fragment& fragment, const Code& code) {
  run(fragment, code);
  const std::string guard(kGuardBytes, kUnwritten);
  for (size_t buffer = 0; buffer < plan_.buffers.size(); ++buffer) {
    const std::string image = last_image(buffer);
    if (!image.starts_with(guard) || !image.ends_with(guard))
      return fmt::format("it writes outside {}", name_of_buffer(buffer));
    if (buffer >= contents_.size()) continue;
    if (!region_.custom->writes(buffer)) {
      if (image != first_image(buffer)) return fmt::format("it changes {}", name_of_buffer(buffer));
      continue;
    }
    const std::string wrong =
        difference(between_guards(image, plan_.buffers[buffer]), contents_[buffer], tolerance_);
    if (!wrong.empty()) return fmt::format("{} {}", name_of_buffer(buffer), wrong);
  }
  return {};
}

double CustomBench::time() {
  // Enough that the time of a graph's launch hides no difference between short kernels.
  constexpr int kCopies = 8;
  Plan chain = plan_;
  chain.steps.clear();
  for (int copy = 0; copy < kCopies; ++copy) {
    for (Step step : plan_.steps) {
      if (!chain.steps.empty()) step.after = {static_cast<int>(chain.steps.size()) - 1};
      chain.steps.push_back(std::move(step));
    }
  }
  return median(backend_.prepare(chain, addresses_)->time({}, 5, true)) / kCopies;
}

}  // namespace dynotune
