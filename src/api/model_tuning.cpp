#include <algorithm>

#include "base/error.h"
#include "custom/description.h"
#include "dynotune/tuning.h"
#include "engine/sampled_model.h"
#include "engine/sequences.h"
#include "model_tuning/tune.h"
#include "onnx/samples.h"

namespace dynotune {
namespace {

TensorMap copies_of(const SampleTensors& tensors) {
  TensorMap copies;
  for (const auto& [name, given] : tensors) {
    const Tensor& copy = copies[name] = Tensor(given.type, given.shape);
    if (copy.count() == 0) continue;
    if (given.data == nullptr) fail<InputError>("the sample tensor '{}' has no data", name);
    std::memcpy(copy.mutable_data(), given.data, copy.bytes().size());
  }
  return copies;
}

void add_samples(const onnx::Model& model, const TuningSample& given,
                 std::vector<Sample>& samples) {
  const bool has_file = !given.inputs_file.empty();
  if (has_file ? !given.inputs.empty() || !given.reference.empty()
               : !given.reference_file.empty()) {
    fail<InputError>("give a sample and its reference as tensors or as files, not as both");
  }
  if (has_file) {
    std::ranges::move(read_samples(model, {given.inputs_file, given.reference_file}),
                      std::back_inserter(samples));
    return;
  }
  for (const auto& [name, tensor] : given.reference) {
    if (std::ranges::count(model.outputs(), name, &onnx::TensorSpec::name) == 0) {
      fail<InputError>("a reference has the tensor '{}', which is no output of the model", name);
    }
  }
  samples.push_back(
      {onnx::conform_inputs(model, copies_of(given.inputs)), copies_of(given.reference)});
}

std::shared_ptr<const onnx::Model> model_to_tune(const ModelTuningOptions& options,
                                                 SampleSources named) {
  for (const TuningSample& given : options.samples) {
    if (!given.inputs_file.empty()) named.files.push_back({given.inputs_file});
    for (const auto& [name, tensor] : given.inputs) named.shapes.push_back({{name, tensor.shape}});
  }
  return sampled_model(onnx::Model::load(options.model, {}, read_operators(options.operators)),
                       named);
}

void add_model_and_samples(const ModelTuningOptions& options, model_tuning::Job& job) {
  SampleSources shapes;
  for (const std::string& text : options.shapes) shapes.add_shape(text);
  for (const std::string& text : options.dimensions) shapes.add_dimension(text);
  job.model = with_state(model_to_tune(options, shapes), options.states, shapes);
  std::vector<Sample> samples;
  for (const TuningSample& given : options.samples) add_samples(*job.model, given, samples);
  job.samples = gather_samples(*job.model, shapes, std::move(samples));
}

ModelTrial model_trial_of(const Trial& trial, const Space& space, const Goal& goal) {
  ModelTrial result{.number = trial.number,
                    .status = std::string(status_name(trial.status)),
                    .cause = trial.cause,
                    .accepted = goal.accepts(trial),
                    .route = trial.details.at("route"),
                    .measurements = trial.measurements};
  for (size_t index = 0; index < space.dimensions(); ++index) {
    const Parameter& parameter = space.parameters()[index];
    if (trial.point[index] == parameter.default_choice) continue;
    result.point[parameter.name] = value_text(space.value(trial.point, index));
  }
  return result;
}

class ProposedStrategy : public Strategy {
 public:
  ProposedStrategy(const SearchState& state, const ModelTuningOptions& options)
      : state_(state), options_(options) {
    for (const Parameter& parameter : state.space.parameters()) {
      std::vector<std::string>& values = space_[parameter.name];
      std::ranges::transform(parameter.values, std::back_inserter(values), value_text);
      const auto usual = values.begin() + parameter.default_choice;
      std::rotate(values.begin(), usual, usual + 1);
    }
  }

  std::optional<Point> ask() override {
    const std::optional<TuningPoint> proposed = options_.propose(space_, trials_);
    if (!proposed) return std::nullopt;
    Point point = state_.space.default_point();
    for (const auto& [name, value] : *proposed) {
      const std::optional<size_t> index = state_.space.find(name);
      if (!index) fail<InputError>("the strategy proposed '{}', which is not in the space", name);
      const std::vector<Json>& values = state_.space.parameters()[*index].values;
      const auto found = std::ranges::find(values, value, value_text);
      if (found == values.end()) {
        fail<InputError>("the strategy proposed {}={}; its values are {}", name, value,
                         fmt::join(space_[name], ", "));
      }
      point[*index] = static_cast<int>(found - values.begin());
    }
    return point;
  }

  void tell(const Trial& trial) override {
    trials_.push_back(model_trial_of(trial, state_.space, state_.goal));
  }

 private:
  const SearchState& state_;
  const ModelTuningOptions& options_;
  TuningSpace space_;
  std::vector<ModelTrial> trials_;
};

SearchOptions model_search_of(const ModelTuningOptions& options) {
  SearchOptions search{.seed = options.seed, .stop = options.stop};
  if (options.trials == 0U) fail<InputError>("a search needs at least 1 trial");
  if (options.budget_seconds || !options.trials) {
    search.budget_seconds = options.budget_seconds.value_or(model_tuning::kDefaultBudgetSeconds);
  }
  search.max_trials = options.trials.value_or(search.max_trials);
  search.trial_timeout_seconds =
      options.trial_timeout_seconds.value_or(search.trial_timeout_seconds);
  if (!options.strategy.empty()) search.strategy = options.strategy;
  find_strategy(search.strategy);
  if (options.propose) {
    search.custom_strategy = [&options](const SearchState& state) {
      return std::make_unique<ProposedStrategy>(state, options);
    };
  }
  if (options.on_trial) {
    search.on_trial = [&options](const SearchProgress& progress) {
      options.on_trial(
          model_trial_of(progress.latest, progress.study.problem().space, progress.study.goal()));
    };
  }
  return search;
}

model_tuning::Job model_job_of(const ModelTuningOptions& options) {
  model_tuning::Job job{.model_path = options.model,
                        .engine = options.engine,
                        .study = options.study,
                        .device = options.device,
                        .search_samples = options.search_samples,
                        .pinned = Route::parse(options.route),
                        .space = options.space,
                        .batch_sizes = options.batch_sizes,
                        .stream_counts = options.streams,
                        .gpu_tuning = {options.tune_clocks, options.tune_power_limit},
                        .include_transfers = options.include_transfers,
                        .search = model_search_of(options)};
  add_model_and_samples(options, job);
  job.warm_start = options.warm_start;
  for (const std::string& name : options.minimize) job.goal.objectives.push_back({name, false});
  for (const std::string& name : options.maximize) job.goal.objectives.push_back({name, true});
  for (const std::string& text : options.limits) job.goal.limits.push_back(Limit::parse(text));
  for (const std::string& text : options.max_errors)
    job.error_limits.push_back(parse_error_limit(text));
  if (!options.score) return job;
  job.score_name = options.score_name.empty() ? "a function" : options.score_name;
  job.score = [&options](const std::map<int, TensorMap>& outputs) {
    std::map<int, SampleTensors> views;
    for (const auto& [number, tensors] : outputs) {
      for (const auto& [name, tensor] : tensors)
        views[number][name] = {tensor.type(), tensor.shape(), tensor.data()};
    }
    return options.score(views);
  };
  return job;
}

}  // namespace

ModelTuningResult tune_model(const ModelTuningOptions& options) {
  const model_tuning::Result tuned = model_tuning::tune(model_job_of(options));
  const StudyRecord& study = tuned.study;
  const auto convert = [&](const Trial& trial) {
    return model_trial_of(trial, study.problem.space, study.goal);
  };
  ModelTuningResult result{.best = convert(tuned.verdict.best),
                           .overflow_sites = tuned.overflow_sites,
                           .study = tuned.study_path};
  if (tuned.verdict.baseline) result.default_route = convert(*tuned.verdict.baseline);
  if (const auto& gain = tuned.verdict.gain) {
    std::tie(result.gain, result.gain_low, result.gain_high) =
        std::tie(gain->value, gain->low, gain->high);
  }
  std::ranges::transform(pareto_front(study.trials, study.goal), std::back_inserter(result.front),
                         convert);
  std::ranges::transform(study.trials, std::back_inserter(result.trials), convert);
  return result;
}

}  // namespace dynotune
