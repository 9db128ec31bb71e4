#include "engine/refit.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "device/usable_gpus.h"
#include "engine/calibration.h"
#include "engine/comparison.h"
#include "engine/devices.h"
#include "engine/targets.h"
#include "passes/custom_kernels.h"

namespace dynotune {
namespace {

std::shared_ptr<Backend> backend_to_plan(const DevicePlans& stored) {
  if (stored.device_kind == "cpu") return open_device("cpu");
  for (const int ordinal : cuda::usable_gpus().ordinals) {
    if (cuda::gpu_info(ordinal).name == stored.device_model)
      return open_device(fmt::format("cuda:{}", ordinal));
  }
  if (stored.device_profile == stored.device_model) {
    fail<InputError>("the engine is from an earlier version, so it must be refitted on {}",
                     stored.device_model);
  }
  return open_target(stored.device_profile);
}

/// Null if the new weights give other kernels.
std::shared_ptr<const Plan> with_constants_of(Compiler& compiler, const ShapePlan& stored) {
  if (stored.program.empty()) return nullptr;
  // Its kernels were checked when it was built, so their card need not be here now.
  const bool has_kernels =
      stored.plan && std::ranges::any_of(stored.plan->steps, [](const Step& step) {
        return step.tactic.starts_with(kCustomFamily);
      });
  Choices choices(has_kernels ? passes::trusting_kernels(stored.resolved) : stored.resolved);
  const Program program = compiler.lower(stored.binding, choices);
  if (digest(program) != stored.program) return nullptr;
  auto plan = std::make_shared<Plan>(*stored.plan);
  // A plan's buffers start with its program's.
  for (size_t k = 0; k < program.buffers.size(); ++k) {
    const ir::RoleTraits traits = ir::traits_of(program.buffers[k].role);
    if (traits.is_constant && traits.is_given) plan->buffers.at(k) = program.buffers[k];
  }
  return plan;
}

/// An integer constant can decide a shape, and callers hold buffers of the old ones.
void require_same_ports(const Plan& before, const Plan& after) {
  for (const auto side : {&Plan::outputs, &Plan::states}) {
    const auto [old, now] =
        std::ranges::mismatch(before.*side, after.*side, {}, &Port::shape, &Port::shape);
    if (old == (before.*side).end() || now == (after.*side).end()) continue;
    fail<InputError>("with the new weights, '{}' has the shape {} instead of {}", now->name,
                     to_string(now->shape), to_string(old->shape));
  }
}

DevicePlans refit_device(DevicePlans stored, const EngineImage& image,
                         const std::shared_ptr<Backend>& backend) {
  Compiler compiler(image.model, backend);
  compiler.set_calibration(image.calibration);
  std::vector<std::shared_ptr<const Plan>> kept(stored.plans.size());
  parallel_for(kept.size(),
               [&](size_t k) { kept[k] = with_constants_of(compiler, stored.plans[k]); });
  if (std::ranges::count(kept, nullptr) == 0) {
    for (size_t k = 0; k < kept.size(); ++k) stored.plans[k].plan = kept[k];
    return stored;
  }

  const DeviceInfo& device = backend->device();
  const bool shares_code = stored.versions == device.versions;
  log_info("The kernels for {} hold values that have changed, so those are compiled again.",
           stored.device_model);
  if (!device.can_run && device.model != stored.device_model)
    log_warning("There is no {} here, so its plans lose their timings.", stored.device_model);
  for (size_t k = 0; k < kept.size(); ++k) {
    ShapePlan& each = stored.plans[k];
    if (kept[k] && shares_code && device.model == stored.device_model) {
      each.plan = kept[k];
      continue;
    }
    const std::shared_ptr<const Plan> before = each.plan;
    if (before && shares_code) compiler.code().adopt(*before);
    each = compiler.compile(each.binding, each.resolved, Timing::cached);
    if (before) require_same_ports(*before, *each.plan);
  }
  return compiler.image_of(stored.route, std::move(stored.plans));
}

void renew_calibration(EngineImage& image, const std::vector<Sample>& samples,
                       const std::shared_ptr<Backend>& backend) {
  if (image.calibration.empty()) return;
  if (!samples.empty()) {
    image.calibration =
        calibrate(Compiler(image.model, backend), samples, detail_of(image.calibration));
  } else if (std::ranges::any_of(image.devices(), needs_calibration, &DevicePlans::route)) {
    log_warning(
        "The calibrated scales were measured with the old weights; give samples to redo that.");
  }
}

}  // namespace

EngineImage refitted(EngineImage image, const std::shared_ptr<const onnx::Model>& model,
                     const std::vector<Sample>& samples, const std::shared_ptr<Backend>& present) {
  drop_invented_scales(image, "to refit");
  image.model = model;
  image.checksum.reset();
  const std::shared_ptr<Backend> backend = present ? present : backend_to_plan(image);
  renew_calibration(image, samples, backend);
  for (DevicePlans& each : image.other_devices)
    each = refit_device(each, image, backend_to_plan(each));
  static_cast<DevicePlans&>(image) = refit_device(image, image, backend);
  return image;
}

std::shared_ptr<Runtime> refitted(const Runtime& runtime,
                                  const std::shared_ptr<const onnx::Model>& model,
                                  const std::vector<Sample>& samples) {
  const std::shared_ptr<Backend>& backend = runtime.compiler()->shared_backend();
  EngineImage image = refitted(runtime.image_with_learned(), model, samples, backend);
  auto compiler = std::make_shared<Compiler>(model, backend);
  compiler->set_calibration(image.calibration);
  check_narrowing(compiler, image, samples);
  return std::make_shared<Runtime>(compiler, std::move(image), runtime.has_strict_shapes());
}

}  // namespace dynotune
