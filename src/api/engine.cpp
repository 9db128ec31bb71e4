#include "dynotune/engine.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "engine/calibration.h"
#include "engine/compact_weights.h"
#include "engine/comparison.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/handover.h"
#include "engine/inspection.h"
#include "engine/later_segments.h"
#include "engine/live_engine.h"
#include "engine/runtime.h"
#include "engine/sampled_model.h"
#include "engine/sequences.h"
#include "engine/shape_ranges.h"
#include "engine/targets.h"
#include "onnx/custom/descriptions.h"
#include "onnx/new_weights.h"

namespace dynotune {
namespace {

std::vector<Sample> samples_in(const onnx::Model& model, const std::vector<fs::path>& files) {
  SampleSources sources;
  for (const fs::path& path : files) sources.files.push_back({path});
  return files.empty() ? std::vector<Sample>() : gather_samples(model, sources);
}

EngineImage image_for(Runtime& runtime, const std::vector<std::string>& targets) {
  EngineImage image = runtime.image_with_learned();
  add_targets(image, Route(image.route), parse_targets(targets));
  return image;
}

}  // namespace

bool BuilderConfig::setBuildRoute(const std::string& route) {
  try {
    Route::parse(route);
  } catch (const InputError& error) {
    log_warning("setBuildRoute: {}", error.what());
    return false;
  }
  route_ = route;
  return true;
}

const char* BuilderConfig::getAllBuildRoutes() {
  static const std::string text = to_text(describe_knobs(), 2);
  return text.c_str();
}

Engine::Engine(std::shared_ptr<Runtime> runtime)
    : live_(std::make_shared<LiveEngine>(std::move(runtime))) {}

std::shared_ptr<Runtime> Engine::runtime() const { return live_->runtime(); }

Engine Engine::build(const fs::path& onnx_model, const BuilderConfig& config) {
  SampleSources sources{.shapes = config.shapes, .strict_ranges = config.strict_shapes};
  for (const std::string& text : config.dimensions) sources.add_dimension(text);
  for (const fs::path& path : config.samples) sources.files.push_back({path});
  const auto loaded =
      onnx::Model::load(onnx_model, config.output_tensors, read_operators(config.operators));
  const auto model = with_state(sampled_model(loaded, sources), config.states, sources);
  const std::vector<Sample> samples = gather_samples(*model, sources);
  const auto compiler = std::make_shared<Compiler>(model, open_device(config.device),
                                                   CompilerOptions{config.timing_cache});
  const auto runtime = std::make_shared<Runtime>(
      compiler,
      build_with_targets(*compiler, samples, Route::parse(config.getBuildRoute()),
                         parse_targets(config.targets)),
      config.strict_shapes);
  if (config.check_accuracy) check_narrowing(compiler, runtime->image(), samples);
  return Engine(runtime);
}

Engine Engine::load(const fs::path& engine_file, const LoaderConfig& config) {
  return Engine(
      Runtime::load(read_engine(engine_file), engine_file.string(),
                    {config.device, config.allow_rebuild, config.strict_shapes, config.retime}));
}

void Engine::save(const fs::path& engine_file) const { save_for(engine_file, {}); }

void Engine::save_for(const fs::path& engine_file, const std::vector<std::string>& targets) const {
  save_engine(image_for(*runtime(), targets), engine_file);
}

void Engine::save_compact(const fs::path& engine_file,
                          const std::vector<std::string>& targets) const {
  EngineImage image = image_for(*runtime(), targets);
  make_compact(image);
  save_engine(image, engine_file);
}

void Engine::refit(const fs::path& onnx_model, const std::vector<fs::path>& samples) {
  const auto other = onnx::Model::load(onnx_model, {}, onnx::operators_of(runtime()->model()));
  live_->refit([&](const onnx::Model& model) { return onnx::with_weights_of(model, *other); },
               samples_in(runtime()->model(), samples));
}

void Engine::refit_weights(const std::vector<NewWeight>& weights,
                           const std::vector<fs::path>& samples) {
  TensorMap copies;
  for (const auto& [given, address] : weights) {
    const Tensor& copy = copies[given.name] = Tensor(given.type, given.shape);
    if (copy.count() == 0) continue;
    if (address == nullptr) fail<InputError>("weight '{}' has no address", given.name);
    std::memcpy(copy.mutable_data(), address, copy.bytes().size());
  }
  live_->refit([&](const onnx::Model& model) { return onnx::with_weights(model, copies); },
               samples_in(runtime()->model(), samples));
}

std::vector<TensorInfo> Engine::inputs() const {
  const std::shared_ptr<Runtime> held = runtime();
  std::vector<TensorInfo> tensors;
  for (const onnx::TensorSpec& input : held->model().inputs()) {
    Shape shape(held->image().plans[0].binding.shapes.at(input.name).size(), -1);
    for (size_t axis = 0; input.dimensions && axis < shape.size(); ++axis)
      shape[axis] = (*input.dimensions)[axis].size.value_or(-1);
    tensors.push_back({input.name, input.type, shape});
  }
  return tensors;
}

std::vector<TensorInfo> Engine::outputs() const {
  const std::shared_ptr<Runtime> held = runtime();
  std::vector<TensorInfo> tensors;
  const ShapePlan& first = held->image().plans[0];
  const auto typical = extents_in(first.binding, typical_request(first.binding)).value();
  for (const Port& port : ends_in_wait(*first.plan) ? open_outputs(held->image())
                                                    : at_true_sizes(first.plan->outputs, typical)) {
    if (!port.is_length) tensors.push_back({port.name, port.type, port.shape});
  }
  return tensors;
}

std::vector<TensorInfo> Engine::states() const {
  const std::shared_ptr<Runtime> held = runtime();
  std::vector<TensorInfo> tensors;
  const onnx::StateLayout* layout = held->model().state();
  if (layout == nullptr) return tensors;
  const Shape open(layout->dimensions.size(), -1);
  for (const onnx::State& state : layout->states)
    tensors.push_back({state.input.name, state.input.type, state.shape_at(open)});
  return tensors;
}

std::int64_t Engine::compilations() const { return runtime()->compilations(); }

std::string Engine::device() const { return describe(runtime()->backend().device()); }

std::string Engine::route() const { return runtime()->image().route.text(); }

std::string Engine::inspect() const { return to_text(dynotune::inspect(runtime()->image()), 2); }

std::string Engine::compare(const std::vector<fs::path>& samples,
                            const std::vector<std::string>& max_errors) const {
  if (samples.empty()) fail<InputError>("there are no sample inputs to compare on");
  std::vector<ErrorLimit> limits;
  std::ranges::transform(max_errors, std::back_inserter(limits), parse_error_limit);
  return to_text(compare_engine(runtime(), samples_in(runtime()->model(), samples), limits), 2);
}

std::optional<Shapes> Engine::smallest_built_shapes(const Shapes& shapes) const {
  return runtime()->smallest_built(shapes);
}

}  // namespace dynotune
