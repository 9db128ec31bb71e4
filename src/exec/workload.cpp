#include "exec/workload.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "device/gpu_profiles.h"
#include "engine/calibration.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/later_segments.h"
#include "engine/refit.h"
#include "engine/shape_ranges.h"
#include "engine/targets.h"
#include "exec/inputs.h"
#include "exec/types.h"
#include "onnx/custom/descriptions.h"
#include "onnx/new_weights.h"
#include "onnx/port_types.h"
#include "onnx/samples.h"
#include "onnx/segments/waits.h"

namespace dynotune::exec {
namespace {

constexpr size_t kSweepConstantBytes = size_t{2} << 30;

/// A bounded output, such as NonMaxSuppression's, may be shorter than its port.
Tensor read_reference(const fs::path& file, const ir::Graph& graph, const ir::Output& output) {
  const DType type = graph.type(output.value);
  Shape shape = graph.shape(output.value);
  if (output.length && element_count(shape) > 0) {
    std::int64_t& rows = shape[output.length_axis];
    rows = std::ssize(map_file(file).view) / (element_count(shape) / rows * size_of(type));
  }
  return read_raw(file, output.name, type, shape);
}

}  // namespace

std::string_view cache_name(ErrorMetric metric) {
  static const std::map<ErrorMetric, std::string_view> names{{ErrorMetric::l0, "L0"},
                                                             {ErrorMetric::l1, "L1"},
                                                             {ErrorMetric::l2, "L2"},
                                                             {ErrorMetric::l_inf, "LInf"},
                                                             {ErrorMetric::cos, "Cosine"}};
  return names.contains(metric) ? names.at(metric) : name_of(metric);
}

Workload::Workload(Settings settings) : settings_(std::move(settings)) {
  settings_.build.load_engine.empty() ? open_model() : open_engine();
  log_info("Selected Device: {}", describe(device()));
  take_shape_values(model(), settings_);
  const onnx::Binding built =
      loaded_ ? typical_request(loaded_->image().plans[0].binding) : onnx::Binding();
  samples_ = read_inputs(model(), settings_, loaded_ ? &built : nullptr);
  if (loaded_) return;
  flags_route_ = precision_route(model(), samples_[0], compiler_->backend(), settings_.build)
                     .with(settings_.build.route);
}

void Workload::open_model() {
  const BuildSettings& build = settings_.build;
  const auto own = onnx::Model::load(build.onnx, {}, read_operators(build.operators));
  const auto model = onnx::with_port_types(own, other_port_types(*own, build));
  compiler_ = std::make_shared<Compiler>(
      model, open_device(build.device),
      CompilerOptions{build.timing_cache, settings_.sweep ? kSweepConstantBytes : 0});
}

void Workload::open_engine() {
  const BuildSettings& build = settings_.build;
  loaded_ =
      Runtime::load(read_engine(build.load_engine), build.load_engine, {.device = build.device});
  if (loaded_->model().state() != nullptr)
    fail<InputError>("the engine has state, which no flag here sets; use `dynotune bench`");
  if (!build.refit_model.empty()) {
    const Stopwatch watch;
    const auto other =
        onnx::Model::load(build.refit_model, {}, onnx::operators_of(loaded_->model()));
    loaded_ = refitted(*loaded_, onnx::with_weights_of(loaded_->model(), *other), {});
    log_info("Engine refitted in {:g} sec.", watch.seconds());
  }
  const EngineImage& image = loaded_->image();
  compiler_ = std::make_shared<Compiler>(image.model, loaded_->compiler()->shared_backend());
  compiler_->set_calibration(image.calibration);
  if (const auto types = other_port_types(model(), build); !types.empty()) {
    fail<InputError>("the engine was not built with '{}' as {}; that needs --onnx",
                     types.begin()->first, name_of(types.begin()->second));
  }
}

void Workload::save(EngineImage image, const fs::path& path) const {
  const std::string& level = settings_.build.compatibility;
  if (level != "none") {
    add_targets(image, Route(image.route),
                level == "ampere+"        ? cuda::known_profiles()
                : device().kind == "cuda" ? std::vector{device().profile}
                                          : std::vector<std::string>());
  }
  save_engine(image, path);
}

EngineImage Workload::build(const Route& route, const std::vector<std::string>& resolved) {
  const Route whole = flags_route_.with(route);
  calibrate_for(whole, *compiler_, samples_);
  const std::vector<onnx::Binding> bindings = bindings_to_build(model(), settings_.build, samples_);
  if (resolved.size() != bindings.size())
    return with_later_segments(*compiler_, compiler_->build(bindings, whole), samples_);
  std::vector<ShapePlan> plans;
  plans.reserve(bindings.size());
  for (size_t k = 0; k < bindings.size(); ++k)
    plans.push_back(compiler_->compile(bindings[k], Route::parse(resolved[k])));
  return compiler_->image_of(whole, std::move(plans));
}

std::shared_ptr<Runtime> Workload::start(EngineImage image) const {
  if (!settings_.timing.uses_graphs) {
    for (ShapePlan& each : image.plans) {
      auto plain = std::make_shared<Plan>(*each.plan);
      plain->settings["graph"] = "off";
      each.plan = std::move(plain);
    }
  }
  return std::make_shared<Runtime>(compiler_, std::move(image));
}

std::shared_ptr<Runtime> Workload::start_loaded() const {
  return settings_.timing.uses_graphs ? loaded_ : start(loaded_->image());
}

void Workload::prepare_references() {
  // With no threshold, a sweep over numerics still must not pick a route that gives NaN.
  const bool guards =
      settings_.sweep && std::ranges::any_of(settings_.sweep->terms, [](const RouteTerm& term) {
        return knob_named(term.key.knob).changes_numerics;
      });
  std::optional<Session> exact;
  for (size_t k = 0; k < samples_.size(); ++k) {
    const Pair& pair = settings_.check.pairs[k];
    Sample& sample = samples_[k];
    if (!pair.threshold && !guards) continue;
    const onnx::Binding binding = onnx::binding_of(model(), sample.inputs);
    if (pair.references.empty()) {
      if (!exact) {
        log_info("Computing reference outputs with the model in its own types.");
        exact.emplace(
            start(compiler_->image_of({}, {compiler_->compile(binding, {}, Timing::cached)})));
      }
      sample.reference = exact->run(sample.inputs);
      continue;
    }
    require_known(pair.references, names_of(model().outputs()), "output");
    const ir::Graph graph = model().lower(binding);
    if (const std::string cause = onnx::cause_of_wait(graph.requirements); !cause.empty()) {
      fail<InputError>(
          "reference files need the outputs' shapes, which only a run can tell: {}. Use `dynotune "
          "run --reference`",
          cause);
    }
    for (const ir::Output& output : graph.outputs()) {
      if (const TensorEntry* file = find_entry(pair.references, output.name))
        sample.reference[output.name] = read_reference(file->value, graph, output);
    }
  }
}

Accuracy Workload::check(Session& session) const {
  const CheckSettings& check = settings_.check;
  Accuracy accuracy;
  for (size_t k = 0; k < samples_.size(); ++k) {
    if (samples_[k].reference.empty()) continue;
    const double threshold = check.pairs[k].threshold.value_or(HUGE_VAL);
    const TensorMap outputs = session.run(samples_[k].inputs);
    for (const auto& [name, reference] : samples_[k].reference) {
      const Difference difference(outputs.at(name), reference, check.tolerance);
      const double loss = difference[check.metric];
      accuracy.losses[name] = std::max(accuracy.losses[name], loss);
      log_info("Accuracy loss ({}) of '{}' in pair {}: {:g}", cache_name(check.metric), name, k,
               loss);
      if (loss < threshold || !accuracy.failure.empty()) continue;
      accuracy.failure = fmt::format(
          "Accuracy validation failed for '{}' in pair {}: {}", name, k,
          difference.fault().empty() ? fmt::format("loss {:g} >= threshold {:g}", loss, threshold)
                                     : difference.fault());
    }
  }
  return accuracy;
}

}  // namespace dynotune::exec
