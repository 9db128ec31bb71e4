#include "engine/targets.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "cuda/backend.h"
#include "device/cost_file.h"
#include "device/nvrtc.h"
#include "engine/calibration.h"
#include "engine/devices.h"
#include "engine/later_segments.h"
#include "passes/custom_kernels.h"

namespace dynotune {
namespace {

constexpr std::string_view kProfilePrefix = "sm_";

bool is_cost_file(const std::string& target) { return target.ends_with(".json"); }

/// Empty for the CPU.
std::optional<cuda::GpuInfo> gpu_named(const std::string& target) {
  if (target == "cpu") return std::nullopt;
  if (is_cost_file(target)) return cuda::read_costs(target);
  const std::string digits = target.substr(std::min(kProfilePrefix.size(), target.size()));
  if (!target.starts_with(kProfilePrefix) || digits.size() < 2 || digits.size() > 3 ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    fail<InputError>(
        "unknown target '{}'; use cpu, a .json file of `dynotune fit-costs`, or a GPU's capability "
        "such as {}",
        target, fmt::join(cuda::known_profiles(), ", "));
  }
  return cuda::typical_gpu(std::stoi(digits));
}

Route route_for_target(const Route& route, const std::string& target, const Backend& backend) {
  return carried_over(route, backend.target({}).precisions, target);
}

void report_plain_loops(const DevicePlans& made) {
  if (made.device_kind == "cpu") return;
  const std::vector<Step>& steps = made.plans[0].plan->steps;
  double all = 0;
  double plain = 0;
  for (const Step& step : steps) {
    all += step.flops;
    const std::string family = step.tactic.substr(0, step.tactic.find(':'));
    if (family == "plain" || family == "loop" || family == "gemv") plain += step.flops;
  }
  constexpr double kNotableShare = 0.2;
  if (plain <= kNotableShare * all) return;
  log_warning(
      "On {}, {:.0f}% of the arithmetic runs without tensor cores or libraries, which is slow. "
      "Build in fp16 or bf16, or use `dynotune retime` on the card.",
      made.device_profile, 100 * plain / all);
}

void report_unchecked_kernels(const DevicePlans& made) {
  const std::vector<std::string>& remarks = made.plans[0].plan->remarks;
  const auto unchecked = std::ranges::find_if(
      remarks, [](const std::string& each) { return each.ends_with(passes::kUncheckedKernel); });
  if (unchecked != remarks.end()) log_warning("On {}, {}.", made.device_profile, *unchecked);
}

EngineImage build_target(const EngineImage& source, const std::vector<onnx::Binding>& bindings,
                         const Route& route, const std::string& target,
                         const std::vector<Sample>& samples = {}) {
  Compiler compiler(source.model, open_target(target));
  compiler.set_calibration(source.calibration);
  EngineImage made = compiler.build(bindings, route_for_target(route, target, compiler.backend()));
  if (!samples.empty()) made = with_later_segments(compiler, std::move(made), samples);
  report_plain_loops(made);
  report_unchecked_kernels(made);
  return made;
}

/// Once for all of them, since the ranges belong to the model.
Calibration calibration_for(const std::shared_ptr<const onnx::Model>& model,
                            const std::vector<Sample>& samples, const Route& route,
                            const std::vector<std::string>& targets) {
  for (const std::string& target : targets) {
    Compiler compiler(model, open_target(target));
    calibrate_build(route, compiler, samples);
    if (!compiler.calibration().empty()) return compiler.calibration();
  }
  return {};
}

}  // namespace

std::vector<std::string> parse_targets(const std::vector<std::string>& texts) {
  std::vector<std::string> targets;
  std::map<int, std::string> by_capability;
  for (const std::string& text : texts) {
    std::istringstream list(text + ",");
    for (std::string target; std::getline(list >> std::ws, target, ',');) {
      if (const auto gpu = gpu_named(target)) {
        open_target(target);
        if (const std::string fault = cuda::beyond_nvrtc(gpu->capability); !fault.empty())
          fail<InputError>("{}", fault);
        const std::string& first = by_capability.try_emplace(gpu->capability, target).first->second;
        if (first != target)
          fail<InputError>("targets '{}' and '{}' are both {}; give one", first, target,
                           gpu->profile());
      }
      if (std::ranges::count(targets, target) == 0) targets.push_back(target);
    }
  }
  return targets;
}

std::shared_ptr<Backend> open_target(const std::string& target) {
  if (is_cost_file(target)) return cuda::make_offline_backend(cuda::read_costs(target));
  return open_device(gpu_named(target) ? "offline:" + target : target);
}

Route carried_over(const Route& route, const std::vector<Precision>& offered,
                   const std::string& device) {
  Route carried = route;
  for (const auto& [lacked, wider] :
       {std::pair(Precision::fp8, Precision::fp16), std::pair(Precision::tf32, Precision::fp32)}) {
    if (std::ranges::count(offered, lacked) > 0) continue;
    bool is_replaced = false;
    for (const auto& [key, value] : route.settings()) {
      if (key.knob != "precision" || value != name_of(lacked)) continue;
      carried.set(key, std::string(name_of(wider)));
      is_replaced = true;
    }
    if (is_replaced)
      log_info("On {}, {} takes the place of {}.", device, name_of(wider), name_of(lacked));
  }
  return carried;
}

EngineImage build_for_targets(const std::shared_ptr<const onnx::Model>& model,
                              const std::vector<Sample>& samples, const Route& route,
                              const std::vector<std::string>& targets) {
  EngineImage image = build_target({{}, model, calibration_for(model, samples, route, targets)},
                                   bindings_of(*model, samples), route, targets.at(0), samples);
  add_targets(image, route, {targets.begin() + 1, targets.end()});
  return image;
}

void add_targets(EngineImage& image, const Route& route, const std::vector<std::string>& targets) {
  for (const std::string& target : targets) {
    const DeviceInfo device = open_target(target)->device();
    const auto is_same = [&](const DevicePlans& each) { return each.device_model == device.model; };
    // Plans do not say which costs they were made with.
    if (!is_cost_file(target) && std::ranges::any_of(image.devices(), [&](const DevicePlans& each) {
          return is_same(each) && each.versions == device.versions && each.plans[0].plan &&
                 each.plans.size() >= image.plans.size();
        })) {
      continue;
    }
    DevicePlans made = build_target(image, bindings_of(image), route, target);
    if (is_same(image)) {
      image.use(std::move(made));
    } else {
      std::erase_if(image.other_devices, is_same);
      image.other_devices.push_back(std::move(made));
    }
  }
}

EngineImage build_with_targets(Compiler& compiler, const std::vector<Sample>& samples,
                               const Route& route, const std::vector<std::string>& targets) {
  if (targets.empty()) return build_for_samples(compiler, samples, route);
  const Backend& backend = compiler.backend();
  compiler.set_calibration(calibration_for(compiler.model(), samples, route, targets));
  EngineImage image =
      build_for_samples(compiler, samples,
                        carried_over(route, backend.target({}).precisions, backend.device().model));
  add_targets(image, route, targets);
  return image;
}

}  // namespace dynotune
