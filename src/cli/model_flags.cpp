#include "cli/model_flags.h"

#include "base/error.h"
#include "custom/description.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/sampled_model.h"
#include "engine/sequences.h"
#include "engine/shape_ranges.h"

namespace dynotune::cli {

namespace {

/// For an engine with state: the files' sequences, or else a step of its first plan with the sizes
/// that are given.
std::vector<Sample> steps_for(const EngineImage& image, const SampleSources& sources) {
  std::vector<Sample> samples;
  for (const SampleSources::Files& files : sources.files)
    std::ranges::move(read_samples(*image.model, files), std::back_inserter(samples));
  if (!samples.empty()) return samples;
  onnx::Binding step = typical_request(image.plans[0].binding);
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, listed] : sources.dimensions) {
    const auto length = step.shapes.find(std::string(onnx::kLengthPrefix) + name);
    (length == step.shapes.end() ? sizes[name] : length->second[0]) = listed[0];
  }
  std::map<std::string, Shape> own;
  for (const onnx::TensorSpec& input : image.model->inputs()) {
    const bool is_given = !sources.shapes.empty() && sources.shapes[0].contains(input.name);
    own[input.name] = (is_given ? sources.shapes[0] : step.shapes).at(input.name);
  }
  for (const auto& [name, shape] : with_dimensions(*image.model, own, sizes))
    step.shapes[name] = shape;
  return {{.inputs = inputs_for(*image.model, step), .is_generated = true}};
}

}  // namespace

void declare_samples(Options& options, SampleSources& sources) {
  options
      .add(
          "--inputs", [&sources](const std::string& path) { sources.files.push_back({path}); },
          "Sample inputs: an .npz, .npy or .pb file, or a folder of them")
      .repeatable()
      .shown_as("FILE");
  options
      .add(
          "--reference",
          [&sources](const std::string& path) {
            if (sources.files.empty() || !sources.files.back().reference.empty()) {
              fail<InputError>("each --reference must follow the --inputs that it belongs to");
            }
            sources.files.back().reference = path;
          },
          "The right outputs for the --inputs before it")
      .repeatable()
      .shown_as("FILE");
  options
      .add(
          "--shape", [&sources](const std::string& text) { sources.add_shape(text); },
          "An input's shape; naming it again adds another shape")
      .repeatable()
      .shown_as("NAME=1x3x224x224");
  options
      .add(
          "--dim", [&sources](const std::string& text) { sources.add_dimension(text); },
          "A range of a named dimension, all served with no compilation, or exact sizes")
      .repeatable()
      .shown_as("NAME=1..512|32,64");
}

void declare_strict_shapes(Options& options, SampleSources& sources) {
  options.add(
      "--strict-shapes", sources.strict_ranges,
      "Refuse shapes that the engine was not built for, and ranges that the model cannot take");
}

void ModelFlags::declare_building(Options& options) {
  declare_samples(options, sources);
  options.add("--device", device, "cpu, cuda or cuda:N; the GPU if there is one");
  options.add("--precision", precision, "Instead of the model's own types")
      .one_of({"fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int8_weights", "int4"});
  options.add("--route", route, "Knob settings, such as '-schedule:pdl=off'; see `dynotune knobs`");
  options.add("--output-tensor", output_tensors, "Cut the model after these tensors")
      .shown_as("NAME");
  options
      .add(
          "--state", [this](const std::string& text) { states.push_back(text); },
          "The output is that input's next value, which a context keeps; one * on each side pairs "
          "many")
      .repeatable()
      .shown_as("INPUT=OUTPUT");
  options
      .add(
          "--operator", [this](const std::string& file) { operators.push_back({file}); },
          "A custom operator's description: its ONNX reference, and any CUDA kernel")
      .repeatable()
      .shown_as("FILE");
  options.add("--timing-cache", timing_cache, "Read and keep tactic timings in this file");
}

void ModelFlags::declare_loading(Options& options) {
  options.add("--allow-rebuild", allow_rebuild,
              "Rebuild an engine that has no plans for this kind of device");
  declare_strict_shapes(options, sources);
}

Route ModelFlags::full_route() const {
  Route base;
  if (!precision.empty()) base.set({"precision"}, precision);
  return base.with(Route::parse(route));
}

std::shared_ptr<const onnx::Model> ModelFlags::load_model() {
  if (is_engine_file(path) && fs::file_size(path) > 0) {
    fail<InputError>("'{}' is an engine, and this needs an ONNX model", path.string());
  }
  const auto model = onnx::Model::load(path, output_tensors, read_operators(operators));
  return with_state(sampled_model(model, sources), states, sources);
}

std::shared_ptr<Compiler> ModelFlags::open_model() {
  full_route();
  auto model = load_model();
  return std::make_shared<Compiler>(std::move(model), open_device(device),
                                    CompilerOptions{timing_cache});
}

EngineImage ModelFlags::read_image() const {
  if (!precision.empty() || !route.empty() || !output_tensors.empty() || !states.empty() ||
      !timing_cache.empty()) {
    fail<InputError>(
        "'{}' is already built; --precision, --route, --output-tensor, --state and --timing-cache "
        "need the ONNX model",
        path.string());
  }
  if (!operators.empty()) {
    fail<InputError>("'{}' is already built, and holds its custom operators; leave --operator out",
                     path.string());
  }
  return read_engine(path);
}

ModelFlags::Opened ModelFlags::open_runtime() {
  if (is_engine_file(path)) {
    const auto runtime =
        Runtime::load(read_image(), path.string(), {device, allow_rebuild, sources.strict_ranges});
    if (runtime->model().state() != nullptr && !sources.empty())
      return {runtime, steps_for(runtime->image(), sources)};
    if (!sources.empty()) {
      std::vector<Sample> samples = gather_samples(runtime->model(), sources);
      drop_range_samples(samples);
      return {runtime, std::move(samples)};
    }
    return {runtime,
            {{.inputs = inputs_for(runtime->model(), runtime->image().plans[0].binding),
              .is_generated = true}}};
  }
  const std::shared_ptr<Compiler> compiler = open_model();
  std::vector<Sample> samples = gather_samples(*compiler->model(), sources);
  EngineImage image = build_for_samples(*compiler, samples, full_route());
  drop_range_samples(samples);
  return {std::make_shared<Runtime>(compiler, std::move(image), sources.strict_ranges),
          std::move(samples)};
}

}  // namespace dynotune::cli
