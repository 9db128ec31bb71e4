#include "model_tuning/tune.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "device/nvml.h"
#include "dynotune_version.h"
#include "model_tuning/earlier_release.h"
#include "model_tuning/finals.h"
#include "model_tuning/first_builds.h"
#include "model_tuning/plain_fp16.h"
#include "model_tuning/quantized_space.h"
#include "model_tuning/strategy/guided.h"
#include "model_tuning/strategy/precision_ladder.h"
#include "onnx/custom/descriptions.h"
#include "onnx/defaults.h"
#include "onnx/state.h"

namespace dynotune::model_tuning {
namespace {

std::string samples_hash(const std::vector<Case>& cases) {
  std::string bytes;
  const Json layout = pack_cases(cases, bytes);
  return content_hash(to_text(layout) + content_hash(bytes));
}

std::optional<size_t> searched_samples(const Job& job) {
  // A task metric is made for its whole set.
  return job.score ? job.search_samples.value_or(job.samples.size()) : job.search_samples;
}

std::string describe_references(const std::vector<Sample>& samples) {
  constexpr const char* kOwn = "Dynotune's own build of the model in its own types";
  const auto given =
      std::ranges::count_if(samples, [](const Sample& each) { return !each.reference.empty(); });
  if (given == 0) return kOwn;
  if (given == std::ssize(samples)) return "the given reference outputs";
  return fmt::format("the given outputs for {} of {} samples, and else {}", given, samples.size(),
                     kOwn);
}

class Tuning {
 public:
  explicit Tuning(const Job& job)
      : job_(job),
        earlier_(job.warm_start),
        budget_(job),
        pinned_(job.pinned),
        parameters_(expression_parameters(job.space, pinned_)),
        is_derived_(job.space.find_first_not_of(" \t\r\n") == std::string::npos),
        cases_(group_into_cases(*job.model, job.samples, searched_samples(job))),
        study_path_(job.study.empty() && !job.engine.empty()
                        ? fs::path(job.engine.string() + ".study.jsonl")
                        : job.study),
        trials_(job, cases_, space_, pinned_) {}

  Result run() {
    announce();
    const Json identity = identity_across_releases(study_path_, describe_identity());
    const std::optional<Survey> stored = stored_survey(identity);
    survey_ = stored ? *stored : build_first_routes();
    Study study(study_path_, make_problem(identity), whole_goal(job_),
                job_.study.empty() ? Study::OnMismatch::set_aside : Study::OnMismatch::refuse);
    search(study, stored.has_value());
    Result result;
    result.study_path = study_path_;
    result.device = device_name();
    result.overflow_sites = note_precision_findings(study);

    const bool has_held_out = std::ranges::any_of(
        cases_, [](const Case& each) { return each.searched < each.samples.size(); });
    const bool is_inherited = identity != describe_identity();
    FinalOptions options = budget_.final_options();
    const Deadline deadline(budget_.final_limit(study.trials()), job_.search.stop);
    options.stop = &deadline.flag();
    result.verdict = run_finals(study, trials_, has_held_out || is_inherited, options);
    if (!job_.engine.empty()) trials_.save(result.verdict.best, job_.engine);
    options.most_seconds = budget_.final_options().most_seconds;
    result.plain_fp16 = plain_fp16_beside(result.verdict.best, study, trials_, options);
    result.study = study.record();
    return result;
  }

 private:
  std::string device_name() const {
    const Json& hardware = trials_.hardware();
    return hardware.contains("GPU") ? value_text(hardware["GPU"])
                                    : "the CPU (" + value_text(hardware["CPU"]) + ")";
  }

  void announce() {
    log_info("Tuning on {}; the error is {}, against {}.", device_name(),
             metric_name(measured_errors(job_)[0]), describe_references(job_.samples));
    if (const std::string card = trials_.card(); card != "cpu") warn_if_gpu_is_shared(card);
    if (std::ranges::any_of(cases_,
                            [](const Case& each) { return each.samples[0].is_generated; })) {
      log_warning(
          "the inputs are random, so errors say little about real data; give samples with "
          "--inputs");
    }
  }

  Json describe_identity() const {
    Json identity = trials_.hardware();
    std::vector<std::string> metrics;
    for (const ErrorLimit& limit : measured_errors(job_)) metrics.push_back(metric_name(limit));
    identity.update({{"model", model_hash(*job_.model)},
                     {"samples", samples_hash(cases_)},
                     {"Dynotune", DYNOTUNE_VERSION},
                     {"pinned route", pinned_.text()},
                     {"space", is_derived_ ? "derived" : "given"},
                     {"error metrics", metrics},
                     {"score", job_.score_name},
                     {"energy measured", uses_energy(job_.goal)},
                     {"transfers included", job_.include_transfers}});
    return identity;
  }

  /// Timings decide which knobs a build reads, so a new survey might give another space.
  std::optional<Survey> stored_survey(const Json& identity) const {
    if (std::error_code ignored;
        !fs::is_regular_file(study_path_, ignored) || fs::is_empty(study_path_, ignored)) {
      return std::nullopt;
    }
    Problem stored;
    try {
      stored = read_study(study_path_).problem;
    } catch (const InputError&) {
      // Opening it for writing tells a cut header from a file that is no study.
      return std::nullopt;
    }
    if (to_text(stored.identity) == to_text(identity))
      return survey_from_json(stored.context.at("survey"));
    if (!job_.study.empty()) {
      // Refuses it now, with the difference, and not after the first builds.
      const Study refused(study_path_, {.kind = kModelKind, .identity = identity},
                          whole_goal(job_));
    }
    return std::nullopt;
  }

  Survey build_first_routes() {
    const Space given(parameters_);
    std::optional<Route> narrow;
    if (is_derived_ && !pinned_.settings().contains({kPrecisionKnob}))
      narrow = pinned_.with(Route::parse("-precision=fp16"));
    Survey survey = take_survey(trials_, route_at(given, given.default_point(), pinned_), narrow,
                                budget_, job_.search.stop);
    if (narrow) settle_integer_precisions(survey, cases_, relative_error_bound(job_));
    return survey;
  }

  Problem make_problem(const Json& identity) {
    if (is_derived_) parameters_ = derived_parameters(survey_, pinned_);
    for (const auto& [name, counts] : {std::pair(kBatchParameter, &job_.batch_sizes),
                                       {kStreamsParameter, &job_.stream_counts}}) {
      if (!counts->empty()) parameters_.push_back({name, {counts->begin(), counts->end()}});
    }
    if (job_.gpu_tuning.clocks || job_.gpu_tuning.power_limit) {
      if (trials_.card() == "cpu")
        fail<InputError>("clocks and the power limit can be tuned on a GPU only");
      std::ranges::move(gpu_setting_parameters(trials_.card(), job_.gpu_tuning),
                        std::back_inserter(parameters_));
    }
    space_ = Space(parameters_);

    Problem problem{.kind = kModelKind,
                    .name = job_.model_path.filename().string(),
                    .identity = identity,
                    .context = {{"model", fs::absolute(job_.model_path).string()},
                                {"device", trials_.card() == "cpu" ? "cpu" : "cuda"},
                                {"error_metric", metric_name(measured_errors(job_)[0])},
                                {kCheckedAgainst, describe_references(job_.samples)},
                                {"output_tensors", job_.output_tensors},
                                {"given_defaults", onnx::given_defaults(*job_.model)},
                                {"state", onnx::state_to_json(*job_.model)},
                                {"operators", onnx::operators_of(*job_.model)},
                                {"survey", survey_to_json(survey_)}},
                    .space = space_,
                    .first_points = {space_.default_point()},
                    .units = cost_units()};
    if (is_derived_ && !survey_.lacks_fp16) {
      const SearchState state{space_};
      problem.first_points.push_back(
          History(state, survey_).with(space_.default_point(), {kPrecisionKnob}, "fp16"));
      if (problem.first_points[0] == problem.first_points[1]) problem.first_points.pop_back();
    }
    return problem;
  }

  bool is_guided() const {
    return is_derived_ && job_.search.strategy == kDefaultStrategy && !job_.search.custom_strategy;
  }

  void search(Study& study, bool is_resumed) {
    log_info("The first builds took {:.1f} s. Knobs to search: {}.", survey_.seconds,
             space_.dimensions());
    const auto elapsed = [&] { return study.trials().empty() ? 0 : study.trials().back().elapsed; };
    const double earlier = elapsed();
    const double seconds = job_.search.budget_seconds - survey_.seconds - budget_.final_seconds();
    // Once a build was cut short none times more, or a route would not build as it was measured.
    const bool may_time = is_resumed || !survey_.has_untimed_tactics;
    trials_.time_tactics_for(may_time ? seconds - earlier : 0);
    for (const Trial& trial : study.trials()) trials_.learn_from(trial);
    trials_.calibrate();
    SearchOptions options = job_.search;
    if (is_guided()) {
      options.custom_strategy = guided_strategy(survey_, relative_error_bound(job_),
                                                job_.search.budget_seconds, earlier_);
    } else {
      for (const fs::path& path : job_.warm_start) {
        options.guides.push_back(
            std::make_shared<Guide>(space_, study.goal(), read_study(path), path.string()));
      }
    }

    // The routes that are built already are measured, however long that took.
    options.budget_seconds = INFINITY;
    options.max_trials = std::min(job_.search.max_trials, study.problem().first_points.size());
    run_search(study, trials_, options);
    if (study.trials().empty()) fail("stopped before any route was measured");
    if (job_.score && study.trials()[0].ok())
      study.goal().require_measurements(measurement_names(study.trials()));

    options.budget_seconds = seconds;
    options.seconds_for_finals = [&](const Trial& best) {
      return budget_.slow_final_seconds(best);
    };
    options.seconds_spent =
        budget_.spent() - (is_resumed ? 0 : survey_.seconds) - (elapsed() - earlier);
    options.max_trials = job_.search.max_trials;
    run_search(study, trials_, options);
    // An earlier run's finalists are yet to be built, perhaps with no timings left.
    if (is_resumed) trials_.time_tactics_for(budget_.until(0.7));
  }

  std::vector<std::string> note_precision_findings(Study& study) const {
    if (!is_guided()) return {};
    const SearchState state{.space = space_, .goal = study.goal(), .trials = study.trials()};
    const PrecisionSearch found =
        find_precision(History(state, survey_), relative_error_bound(job_));
    if (!found.overflow_sites.empty()) study.note("overflow_sites", found.overflow_sites);
    if (!found.sensitivity.empty()) study.note("sensitivity", found.sensitivity);
    return found.overflow_sites;
  }

  const Job& job_;
  EarlierGains earlier_;
  Budget budget_;
  Route pinned_;
  std::vector<Parameter> parameters_;
  bool is_derived_;
  std::vector<Case> cases_;
  fs::path study_path_;
  Space space_;
  Survey survey_;
  Trials trials_;
};

}  // namespace

Result tune(const Job& job) {
  require_sound(job);
  return Tuning(job).run();
}

}  // namespace dynotune::model_tuning
