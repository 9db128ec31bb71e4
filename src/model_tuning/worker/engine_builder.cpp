#include "model_tuning/worker/engine_builder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/calibration.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/later_segments.h"
#include "engine/session.h"
#include "model_tuning/protocol.h"
#include "model_tuning/quantized_space.h"
#include "model_tuning/recipe.h"
#include "model_tuning/route_space.h"
#include "model_tuning/worker/service.h"
#include "onnx/defaults.h"

namespace dynotune::model_tuning {
namespace {

class SessionRunner : public Runner {
 public:
  SessionRunner(std::shared_ptr<Runtime> runtime, const TensorMap& inputs)
      : session_(std::move(runtime)) {
    session_.run(inputs);
  }

  TensorMap outputs(const TensorMap& inputs) override { return session_.run(inputs); }
  std::vector<double> time(int runs) override { return session_.time(runs); }

  std::vector<double> time_on_host(int runs, bool transfers) override {
    if (transfers) return session_.time(runs, true);
    std::vector<double> milliseconds(runs);
    for (double& each : milliseconds) {
      const Stopwatch watch;
      run(1, false);
      each = watch.milliseconds();
    }
    return milliseconds;
  }

  std::map<std::string, double> profile() override {
    // A GPU's profile is a median already, and slow; a CPU's is of one run.
    constexpr int kMostRepeats = 7;
    std::vector<double> least;
    const Stopwatch watch;
    for (int repeat = 0; repeat < kMostRepeats && watch.seconds() < 0.1; ++repeat) {
      const std::vector<double> once = session_.profile();
      least.resize(once.size(), INFINITY);
      std::ranges::transform(least, once, least.begin(), std::ranges::min);
    }
    std::map<std::string, double> by_site;
    size_t at = 0;
    for (const Plan* plan : session_.plans()) {
      for (const Step& step : plan->steps) by_site[step.site] += least.at(at++);
    }
    return by_site;
  }

  void run(int runs, bool transfers) override {
    if (transfers) {
      session_.time(runs, true);
      return;
    }
    session_.replay(runs);
    session_.wait();
  }

 private:
  Session session_;
};

void add_sites(const CompiledShape& shape, BuildFacts& facts) {
  std::set<std::string> seen;
  for (const Step& step : shape.plan->steps) {
    if (step.site.empty() || !seen.insert(step.site).second) continue;
    Site& site = facts.sites.emplace_back(Site{step.site, step.summary});
    const auto tactic = shape.decisions.find({"tactic", step.site});
    if (tactic != shape.decisions.end() && !tactic->second.milliseconds.empty()) {
      site.milliseconds = tactic->second.milliseconds[0];
    }
    if (shape.decisions.contains({kPrecisionKnob, step.site}))
      facts.precision_by_site[step.site] = step.precision;
  }
}

class BuiltEngine : public BuiltRoute {
 public:
  BuiltEngine(std::shared_ptr<Compiler> compiler, const Route& route,
              const std::vector<Case>& cases)
      : compiler_(std::move(compiler)), untried_(cases[0].untried) {
    std::vector<onnx::Binding> bindings;
    bindings.reserve(cases.size());
    for (const Case& each : cases) bindings.push_back(each.binding);
    std::vector<CompiledShape> shapes = compiler_->compile_all(bindings, route);
    std::vector<Sample> samples;
    for (const Case& each : cases) {
      for (const Sample& sample : each.samples)
        samples.emplace_back(sample).served_by = each.binding;
    }
    const EngineImage first = compiler_->image_of(route, {shapes.begin(), shapes.end()});
    const std::vector<onnx::Binding> later = later_bindings(*compiler_, first, samples);
    for (CompiledShape& shape : compiler_->compile_more(later, route, shapes.size()))
      shapes.push_back(std::move(shape));
    has_segments_ = shapes.size() > first.plans.size();

    std::vector<ShapePlan> plans;
    size_t segments_seen = 0;
    for (CompiledShape& shape : shapes) {
      const Plan& plan = *shape.plan;
      if (shape.binding.waits.size() == segments_seen) {
        ++segments_seen;
        add_sites(shape, facts_);
        for (const Step& step : plan.steps) facts_.bytes_moved += plan.bytes_moved(step);
      }
      facts_.fingerprint += plan.fingerprint();
      facts_.decisions.merge(shape.decisions);
      facts_.constant_bytes = std::max<double>(facts_.constant_bytes, plan.constant_bytes());
      facts_.context_bytes = std::max<double>(facts_.context_bytes, plan.context_bytes());
      plans.push_back(std::move(shape));
    }
    image_ = compiler_->image_of(route, std::move(plans));
  }

  const BuildFacts& facts() const override { return facts_; }
  Json recipe() const override {
    EngineImage whole = image_;
    for (const onnx::Binding& binding : untried_) whole.plans.push_back({binding, image_.route});
    return recipe_of(whole);
  }

  void save(const fs::path& path) const override {
    std::vector<ShapePlan> plans = image_.plans;
    for (CompiledShape& shape : compiler_->compile_more(untried_, image_.route, plans.size()))
      plans.push_back(std::move(shape));
    save_engine(compiler_->image_of(image_.route, std::move(plans)), path);
  }

  std::shared_ptr<Runner> start(const TensorMap& inputs) override {
    // A route that only repeats an earlier plan never gets this far.
    // The steps inside a sequence, and sizes that noise decides, may need plans that are not timed.
    const bool is_strict = image_.model->state() == nullptr && !has_segments_;
    if (!runtime_) runtime_ = std::make_shared<Runtime>(compiler_, image_, is_strict);
    return std::make_shared<SessionRunner>(runtime_, inputs);
  }

 private:
  std::shared_ptr<Compiler> compiler_;
  std::vector<onnx::Binding> untried_;
  EngineImage image_;
  bool has_segments_ = false;
  BuildFacts facts_;
  std::shared_ptr<Runtime> runtime_;
};

/// Trials can only be compared if all of it is the same.
std::string software_of(Backend& backend) {
  std::string text = fmt::format("{}, generator {}, {}", backend.device().versions,
                                 generator_hash(), backend.compiler_version());
  const bool is_cpu = backend.device().kind == "cpu";
  for (const char* library : is_cpu ? std::vector{"onednn"} : std::vector{"cublaslt", "cudnn"}) {
    try {
      text += fmt::format(", {} {}", library, backend.library_version(library));
    } catch (const Error&) {
      text += fmt::format(", no {}", library);
    }
  }
  return text;
}

class EngineBuilder : public Builder {
 public:
  EngineBuilder(const WorkerSetup& setup, std::shared_ptr<Backend> backend) {
    const WorkerBrief brief = brief_of(setup);
    // The last few candidates stay loaded too, and with them most packed weights that the next
    // needs.
    const CompilerOptions options{.timing_cache = brief.timing_cache,
                                  .spare_constant_bytes = size_t{4} << 30};
    const auto model = onnx::with_defaults_given(
        onnx::Model::load(setup.files.at(brief.model_file), brief.output_tensors, brief.operators),
        brief.given_defaults);
    compiler_ = std::make_shared<Compiler>(onnx::with_stored_state(model, brief.state),
                                           std::move(backend), options);
    const DeviceInfo& device = compiler_->backend().device();
    if (!device.can_run)
      fail<InputError>("a search must run its candidates, which {} cannot", setup.device);
    const std::string versions = software_of(compiler_->backend());
    description_ = {{"card", "cpu"}, {"CPU", device.model}, {"compiler", versions}};
    if (device.kind == "cpu") return;
    description_ = {{"card", device.uuid}, {"GPU", device.model}, {"compiler", versions}};
  }

  Json describe() const override { return description_; }
  BuildDeadline* deadline() override { return &compiler_->deadline(); }

  std::shared_ptr<BuiltRoute> build(const Route& route, const std::vector<Case>& cases) override {
    std::vector<Sample> samples = calibration_samples(cases);
    // fp8's coarse scales hardly follow the samples, so it makes do with any.
    if (samples.empty() && !needs_real_samples(route)) {
      for (const Case& each : cases)
        std::copy_n(each.samples.begin(), each.searched, std::back_inserter(samples));
    }
    calibrate_for(route, *compiler_, samples);
    return std::make_shared<BuiltEngine>(compiler_, route, cases);
  }

 private:
  std::shared_ptr<Compiler> compiler_;
  Json description_;
};

const WorkerKind kModelWorker(kModelKind, [](const WorkerSetup& setup) {
  return model_service(setup, engine_builder(setup, open_device(setup.device)));
});

}  // namespace

std::unique_ptr<Builder> engine_builder(const WorkerSetup& setup,
                                        std::shared_ptr<Backend> backend) {
  return std::make_unique<EngineBuilder>(setup, std::move(backend));
}

}  // namespace dynotune::model_tuning
