#include "dynotune/engine.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "engine/calibration.h"
#include "engine/comparison.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/live_engine.h"
#include "engine/runtime.h"
#include "engine/sampled_model.h"
#include "engine/sequences.h"
#include "engine/targets.h"
#include "onnx/custom/descriptions.h"
#include "onnx/new_weights.h"
#include "onnx/samples.h"
#include "python/native/bindings.h"
#include "python/native/conversions.h"

namespace dynotune::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

struct CheckedModel {
  std::shared_ptr<const onnx::Model> model;
};

TensorMap copied_sample(nb::handle packed) {
  TensorMap copies;
  for (const auto& [name, given] : unpack_sample(packed)) {
    const Tensor& copy = copies[name] = Tensor(given.type, given.shape);
    if (copy.count() > 0) std::memcpy(copy.mutable_data(), given.data, copy.bytes().size());
  }
  return copies;
}

/// Samples in memory go to `samples`, and files to `sources`.
void sort_samples(nb::handle given, std::vector<Sample>& samples, SampleSources& sources) {
  for (const nb::handle each : given) {
    if (nb::isinstance<nb::dict>(each)) {
      samples.push_back({copied_sample(each)});
    } else {
      sources.files.push_back({nb::cast<fs::path>(each)});
    }
  }
}

void complete_samples(const onnx::Model& model, std::vector<Sample>& samples,
                      const SampleSources& sources) {
  for (Sample& sample : samples) sample.inputs = onnx::conform_inputs(model, sample.inputs);
  samples = gather_samples(model, sources, std::move(samples));
}

Engine build_engine(const CheckedModel& checked, const nb::dict& given) {
  const Options options(given);
  std::string device;
  std::string precision;
  std::string route_text;
  CompilerOptions compiling;
  SampleSources sources;
  options.read("device", device);
  options.read("precision", precision);
  options.read("route", route_text);
  options.read("timing_cache", compiling.timing_cache);
  options.read("shapes", sources.shapes);
  std::vector<std::string> dimensions;
  options.read("dims", dimensions);
  for (const std::string& text : dimensions) sources.add_dimension(text);
  options.read("strict_shapes", sources.strict_ranges);
  std::vector<std::string> states;
  if (given.contains("state")) options.read("state", states);
  std::vector<std::string> targets;
  if (given.contains("targets")) options.read("targets", targets);
  std::vector<Sample> samples;
  sort_samples(options["samples"], samples, sources);
  bool checks = false;
  if (given.contains("check")) options.read("check", checks);

  const nb::gil_scoped_release released;
  Route route;
  if (!precision.empty()) route.set({"precision"}, precision);
  route = route.with(Route::parse(route_text));
  const auto model = with_state(sampled_model(checked.model, sources, samples), states, sources);
  complete_samples(*model, samples, sources);
  const auto compiler = std::make_shared<Compiler>(model, open_device(device), compiling);
  const auto runtime = std::make_shared<Runtime>(
      compiler, build_with_targets(*compiler, samples, route, parse_targets(targets)),
      sources.strict_ranges);
  if (checks) check_narrowing(compiler, runtime->image(), samples);
  return Engine(runtime);
}

std::string compare_on(const Engine& engine, const nb::list& given,
                       const std::vector<std::string>& max_errors) {
  std::vector<Sample> samples;
  SampleSources sources;
  sort_samples(given, samples, sources);
  const nb::gil_scoped_release released;
  complete_samples(engine.runtime()->model(), samples, sources);
  std::vector<ErrorLimit> limits;
  std::ranges::transform(max_errors, std::back_inserter(limits), parse_error_limit);
  return to_text(compare_engine(engine.runtime(), samples, limits));
}

/// `source` is a model, or a packed dict of weights.
void refit_engine(const Engine& engine, nb::handle source, const nb::list& given) {
  std::vector<Sample> samples;
  SampleSources sources;
  sort_samples(given, samples, sources);
  const bool is_model = nb::isinstance<CheckedModel>(source);
  const auto other = is_model ? nb::cast<CheckedModel>(source).model : nullptr;
  const TensorMap weights = is_model ? TensorMap() : copied_sample(source);
  const nb::gil_scoped_release released;
  if (!samples.empty() || !sources.empty())
    complete_samples(engine.runtime()->model(), samples, sources);
  engine.live()->refit(
      [&](const onnx::Model& model) {
        return other ? onnx::with_weights_of(model, *other) : onnx::with_weights(model, weights);
      },
      samples);
}

void explain_overflow(const Engine& engine, nb::handle given, nb::handle results) {
  const TensorMap inputs = copied_sample(given);
  const TensorMap outputs = copied_sample(results);
  const nb::gil_scoped_release released;
  warn_of_overflow(engine.runtime(), onnx::conform_inputs(engine.runtime()->model(), inputs),
                   outputs);
}

nb::list described(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const auto& [name, type, shape] : tensors)
    list.append(nb::make_tuple(text_of(name), text_of(name_of(type)), tuple_of(shape)));
  return list;
}

/// `given` is packed operators, or an engine that holds some.
Json operators_from(nb::handle given) {
  if (!nb::isinstance<Engine>(given)) return read_operators(unpack_operators(given));
  return onnx::operators_of(nb::cast<const Engine&>(given).runtime()->model());
}

void bind_model(nb::module_& module) {
  nb::class_<CheckedModel>(module, "Model").def("input_names", [](const CheckedModel& checked) {
    nb::list names;
    for (const onnx::TensorSpec& input : checked.model->inputs()) names.append(text_of(input.name));
    return names;
  });
  module.def("load_model", [](const fs::path& path, const std::vector<std::string>& output_tensors,
                              nb::handle custom) {
    const Json operators = operators_from(custom);
    const nb::gil_scoped_release released;
    return CheckedModel{onnx::Model::load(path, output_tensors, operators)};
  });
  module.def("parse_model", [](const nb::bytes& bytes, nb::handle custom) {
    const Json operators = operators_from(custom);
    const nb::gil_scoped_release released;
    return CheckedModel{
        onnx::Model::parse(SharedBytes::from({bytes.c_str(), bytes.size()}), {}, operators)};
  });
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_model(module);
  nb::class_<Engine>(module, "Engine")
      .def("save", &Engine::save_for, WithoutGil())
      .def("save_compact", &Engine::save_compact, WithoutGil())
      .def("refit", refit_engine)
      .def("inputs", [](const Engine& engine) { return described(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return described(engine.outputs()); })
      .def("states", [](const Engine& engine) { return described(engine.states()); })
      .def("device", &Engine::device)
      .def("route", [](const Engine& engine) { return text_of(engine.route()); })
      .def("inspect", &Engine::inspect, WithoutGil())
      .def("compare", compare_on)
      .def("warn_of_overflow", explain_overflow)
      .def("compilations", &Engine::compilations)
      .def("smallest_built_shapes", &Engine::smallest_built_shapes);
  module.def("build", build_engine);
  module.def(
      "load",
      [](const fs::path& path, const std::string& device, bool allow_rebuild, bool strict_shapes,
         bool retime) {
        return Engine::load(path, {device, allow_rebuild, strict_shapes, retime});
      },
      WithoutGil());
  module.def("cache_folder", [](const std::string& name) { return cache_folder(name); });
  module.def("is_engine_file", is_engine_file);
  module.def("require_writable", require_writable);
  module.def("open_device", [](const std::string& name) { open_device(name); }, WithoutGil());
  module.def("knobs", BuilderConfig::getAllBuildRoutes);
}

}  // namespace dynotune::python
