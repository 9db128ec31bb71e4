#include "engine/calibration.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "engine/activation_record.h"
#include "engine/devices.h"
#include "engine/explicit_state.h"
#include "engine/later_segments.h"
#include "engine/session.h"
#include "onnx/samples.h"
#include "onnx/segments/waits.h"
#include "passes/precision.h"

namespace dynotune {
namespace {

class ProbedModel : public onnx::Model {
 public:
  ProbedModel(std::shared_ptr<const onnx::Model> model, Detail detail)
      : model_(std::move(model)), detail_(detail) {}

  const std::vector<onnx::TensorSpec>& inputs() const override { return model_->inputs(); }
  const std::vector<onnx::TensorSpec>& outputs() const override { return model_->outputs(); }
  std::string structure() const override { return model_->structure(); }
  const std::vector<Tensor>& weights() const override { return model_->weights(); }
  ir::Graph lower(const onnx::Binding& binding) const override {
    const ir::Graph graph = model_->lower(binding);
    ir::Graph probed = with_calibration_outputs(graph, detail_);
    for (const ir::Output& output : graph.outputs()) {
      if (onnx::is_handed_over(output.name)) probed.add_output(output);
    }
    return probed;
  }

 private:
  std::shared_ptr<const onnx::Model> model_;
  Detail detail_;
};

/// Nothing if a range is not finite.
std::optional<Calibration> measure_ranges(const std::shared_ptr<Compiler>& probe,
                                          const Route& route, const std::vector<Sample>& samples) {
  const onnx::Binding first = onnx::binding_of(*probe->model(), samples.at(0).inputs);
  Session session(std::make_shared<Runtime>(
      probe, probe->image_of(route, {probe->compile(first, route, Timing::cached)})));
  std::map<std::string, ActivationRecord> records;
  for (const Sample& sample : samples) {
    for (const auto& [name, tensor] : session.run(sample.inputs)) {
      if (!records[name.substr(name.find(' ') + 1)].add(static_cast<Observed>(name[0]), tensor))
        return std::nullopt;
    }
  }
  Calibration calibration;
  for (const auto& [site, record] : records) calibration[site] = record.statistics();
  return calibration;
}

bool looks_invented(const Calibration& calibration) {
  return !calibration.empty() && std::ranges::all_of(calibration, [](const auto& range) {
    return range.second.largest == 1;
  });
}

}  // namespace

Calibration calibrate(const Compiler& compiler, const std::vector<Sample>& samples, Detail detail) {
  if (const onnx::StateLayout* state = compiler.model()->state()) {
    // Each sequence's first and last steps: every other would need a plan for its own length.
    std::vector<Sample> plain;
    for (size_t k = 0; k < samples.size(); ++k) {
      if (!is_inner_step(samples, k))
        plain.push_back({with_explicit_state(compiler, samples[k].inputs)});
    }
    return calibrate(Compiler(state->stateless, compiler.shared_backend()), plain, detail);
  }
  const bool can_run = compiler.backend().device().can_run;
  const auto probe =
      std::make_shared<Compiler>(std::make_shared<ProbedModel>(compiler.model(), detail),
                                 can_run ? compiler.shared_backend() : open_device("cpu"));
  // fp16 first: its kernels are the ones that a quantised engine's other sites need anyway.
  const bool is_gpu = probe->backend().device().kind != "cpu";
  auto calibration =
      is_gpu ? measure_ranges(probe, Route::parse("-precision=fp16"), samples) : std::nullopt;
  if (!calibration) calibration = measure_ranges(probe, Route::parse("-precision=fp32"), samples);
  if (calibration) {
    // Measured ranges can be 1, as an image's is. The next double gives the same scale.
    if (looks_invented(*calibration))
      calibration->begin()->second.largest = std::nextafter(1.0, 2.0);
    return *calibration;
  }
  fail<InputError>(
      "the model cannot be calibrated: on these samples its activations are not finite");
}

bool needs_real_samples(const Route& route) {
  return passes::asks_for(route, Precision::int8) || passes::asks_for(route, Precision::int4);
}

bool needs_calibration(const Route& route) {
  return needs_real_samples(route) || passes::asks_for(route, Precision::fp8);
}

Detail detail_of(const Calibration& calibration) {
  const auto has_factors = [](const auto& site) { return !site.second.factors.empty(); };
  if (std::ranges::any_of(calibration, has_factors)) return Detail::factors;
  return !calibration.empty() && calibration.begin()->second.is_detailed() ? Detail::channels
                                                                           : Detail::ranges;
}

void calibrate_for(const Route& route, Compiler& compiler, const std::vector<Sample>& samples) {
  std::vector<Sample> real = samples;
  std::erase_if(real, [](const Sample& sample) { return sample.is_generated; });
  if (needs_real_samples(route)) {
    // With none, the first layer that needs scales says so. A quantised model has no such layer.
    const Detail detail =
        passes::asks_for(route, Precision::int4) ? Detail::factors : Detail::channels;
    if (!real.empty() && detail_of(compiler.calibration()) < detail)
      compiler.set_calibration(calibrate(compiler, real, detail));
    return;
  }
  const std::vector<Precision> precisions = compiler.backend().target(route).precisions;
  if (!needs_calibration(route) || !compiler.calibration().empty() ||
      std::ranges::count(precisions, Precision::fp8) == 0)
    return;
  if (real.empty())
    log_warning(
        "fp8 is calibrated on random inputs; give real ones for scales that suit your data.");
  compiler.set_calibration(calibrate(compiler, real.empty() ? samples : real, Detail::ranges));
}

void drop_invented_scales(EngineImage& image, const std::string& name) {
  if (!looks_invented(image.calibration)) return;
  image.calibration.clear();
  if (!passes::asks_for(image.route, Precision::fp8)) return;
  log_warning(
      "The fp8 scales of the engine '{}' were never measured, so it runs in fp16. For fp8, build "
      "it again with sample inputs.",
      name);
  const Route before = image.route;
  for (const auto& [key, value] : before.settings()) {
    if (key.knob == "precision" && value == "fp8") image.route.set(key, "fp16");
  }
  for (ShapePlan& each : image.plans) each = {each.binding, image.route};
}

size_t calibrating_count(const Route& route, const std::vector<Sample>& samples) {
  auto held_out =
      needs_real_samples(route) ? std::ranges::count(samples, false, &Sample::is_generated) / 4 : 0;
  size_t count = samples.size();
  for (; held_out > 0; --count) held_out -= samples[count - 1].is_generated ? 0 : 1;
  // The steps of a sequence stay together.
  while (count < samples.size() && samples[count].continues) ++count;
  return count;
}

void calibrate_build(const Route& route, Compiler& compiler, const std::vector<Sample>& samples) {
  const auto count = static_cast<std::ptrdiff_t>(calibrating_count(route, samples));
  calibrate_for(route, compiler, {samples.begin(), samples.begin() + count});
}

EngineImage build_for_samples(Compiler& compiler, const std::vector<Sample>& samples,
                              const Route& route) {
  calibrate_build(route, compiler, samples);
  return with_later_segments(
      compiler, compiler.build(bindings_of(*compiler.model(), samples), route), samples);
}

}  // namespace dynotune
