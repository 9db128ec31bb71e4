#include "ort_provider/engines.h"

#include <algorithm>

#include "engine/calibration.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/later_segments.h"
#include "model_tuning/tune.h"
#include "onnx/custom/descriptions.h"
#include "ort_provider/model_writer.h"

namespace dynotune::ort {
namespace {

using Guess = KnownInputs::Guess;

/// `to_follow` gives the samples whose sizes later segments are built for, should there be any.
std::shared_ptr<Runtime> compile_part(const std::shared_ptr<Compiler>& compiler,
                                      const std::vector<onnx::Binding>& bindings,
                                      const std::vector<Sample>& samples,
                                      const std::function<std::vector<Sample>()>& to_follow,
                                      const Options& options, bool is_whole) {
  if (needs_calibration(options.route)) {
    calibrate_for(options.route, *compiler,
                  samples.empty()
                      ? std::vector{Sample{.inputs = inputs_for(*compiler->model(), bindings[0]),
                                           .is_generated = true}}
                      : samples);
  }
  // A site that one part lacks may be another's.
  if (is_whole) compiler->require_known_sites(bindings[0], options.route);
  const std::vector<CompiledShape> plans = compiler->compile_more(bindings, options.route);
  EngineImage image = compiler->image_of(options.route, {plans.begin(), plans.end()});
  if (has_waits(image)) image = with_later_segments(*compiler, std::move(image), to_follow());
  return std::make_shared<Runtime>(compiler, std::move(image), options.loading.strict_shapes);
}

/// Adds what the option 'dims' says of the sizes that the model waits for.
void add_later_ranges(const onnx::Model& model, const std::map<std::string, ir::Range>& ranges,
                      bool is_strict, std::vector<Sample>& samples) {
  if (!samples.empty())
    samples[0].later = cover_sizes(model, bindings_of(model, samples), ranges, is_strict);
  if (!samples.empty() && !samples[0].later.empty()) return;
  fail<InputError>("the option 'dims' names '{}', but no input has that dimension, and {}",
                   ranges.begin()->first,
                   samples.empty() ? "a size that the model waits for needs the inputs' shapes too"
                                   : "the engine waits for no size");
}

std::shared_ptr<Runtime> tune_part(const PartialModel& part, std::vector<Sample> samples,
                                   size_t parts, const Options& options) {
  const TemporaryFolder folder;
  model_tuning::Job job{.model_path = part.save(folder.path()),
                        .engine = folder / "tuned.engine",
                        .device = options.loading.device,
                        .timing_cache = options.timing_cache,
                        .samples = std::move(samples),
                        .pinned = options.route,
                        .error_limits = options.error_limits};
  job.model = onnx::Model::load(job.model_path, {}, options.operators);
  if (parts > 1) {
    std::erase_if(job.error_limits, [&](const ErrorLimit& limit) {
      return !limit.output.empty() &&
             std::ranges::count(job.model->outputs(), limit.output, &onnx::TensorSpec::name) == 0;
    });
  }
  job.search.budget_seconds =
      options.budget_seconds.value_or(job.search.budget_seconds) / static_cast<double>(parts);
  job.search.max_trials = options.trials.value_or(job.search.max_trials);
  model_tuning::tune(job);
  return Runtime::load(read_engine(job.engine), "tuned", options.loading);
}

}  // namespace

PartEngine build_part(const OrtGraph* part, const Values& outputs, size_t parts,
                      const KnownInputs& known, const Options& options, const Logger& logger) {
  const PartialModel partial(part, nodes_of(part), outputs, options.operators);
  const auto model = options.tunes() ? partial.borrowed() : partial.copied();
  const bool is_needed_now = options.tunes() || options.writes_context;
  Guess guess = Guess::none;
  const std::optional<onnx::Binding> range = known.range_for(*model);
  if (is_needed_now && !range && known.bindings_for(*model, guess).empty()) guess = Guess::all;
  std::vector<onnx::Binding> bindings = known.bindings_for(*model, guess);
  std::vector<Sample> samples;
  const bool has_later_ranges = !known.later_ranges().empty();
  if (options.tunes() || needs_calibration(options.route) || range || has_later_ranges)
    samples = known.samples_for(*model, guess);
  if (range) add_range(*model, *range, options.loading.strict_shapes, samples);
  if (has_later_ranges)
    add_later_ranges(*model, known.later_ranges(), options.loading.strict_shapes, samples);
  if (range || has_later_ranges) bindings = bindings_of(*model, samples);
  if (is_needed_now && bindings.empty()) {
    fail<InputError>(
        "tuning and precompiling need the shapes of the inputs, and the values of "
        "those that decide a shape: give the option 'shapes', 'dims' or 'samples'");
  }
  if (guess == Guess::all) {
    logger.warn(
        fmt::format("Building for {}; the options 'shapes' and 'samples' give other shapes.",
                    describe(bindings[0])));
  }
  if (options.tunes()) {
    const auto runtime = tune_part(partial, std::move(samples), parts, options);
    return {runtime->image().model, runtime};
  }
  const auto compiler = std::make_shared<Compiler>(model, open_device(options.loading.device),
                                                   CompilerOptions{options.timing_cache});
  if (!bindings.empty()) {
    const auto given = [&] { return samples.empty() ? known.samples_for(*model, guess) : samples; };
    return {model, compile_part(compiler, bindings, samples, given, options, parts == 1)};
  }
  return {model, nullptr, [compiler, options, parts](const FirstRun& run) {
            const auto first = [&] { return std::vector{Sample{run.read_inputs()}}; };
            return compile_part(compiler, {run.binding}, {}, first, options, parts == 1);
          }};
}

std::shared_ptr<Runtime> load_named_engine(const fs::path& model_path,
                                           const std::vector<std::string>& inputs,
                                           const Options& options, const Logger& logger) {
  EngineImage image = read_engine(options.engine);
  for (const onnx::TensorSpec& input : image.model->inputs()) {
    if (std::ranges::count(inputs, input.name) == 0)
      fail<InputError>("the engine has an input '{}', which the model lacks", input.name);
  }
  if (model_path.empty()) {
    logger.warn(
        "The model was loaded from memory, so only its inputs and outputs are compared "
        "with the engine's.");
  } else if (model_tuning::model_hash(
                 *onnx::Model::load(model_path, {}, onnx::operators_of(*image.model))) !=
             model_tuning::model_hash(*image.model)) {
    fail<InputError>("the engine '{}' was built from another model than '{}'",
                     options.engine.string(), model_path.string());
  }
  return Runtime::load(std::move(image), options.engine, options.loading);
}

}  // namespace dynotune::ort
