#include <charconv>

#include "base/error.h"
#include "cli/model_flags.h"
#include "cli/pick.h"
#include "cli/search_flags.h"
#include "engine/engine_file.h"
#include "model_tuning/protocol.h"
#include "model_tuning/recipe.h"
#include "model_tuning/route_space.h"
#include "model_tuning/tune.h"

namespace dynotune::cli {
namespace {

/// Reads `1,2,4` into `counts`.
Options::Setter counts_into(std::vector<int>& counts) {
  return [&counts](const std::string& text) {
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find(',', start), text.size());
      const size_t first = std::min(text.find_first_not_of(' ', start), end);
      const auto read =
          std::from_chars(text.data() + first, text.data() + end, counts.emplace_back());
      if (read.ec != std::errc() || read.ptr != text.data() + end) {
        fail<InputError>("expected whole numbers such as 1,2,4, not '{}'", text);
      }
      start = end + 1;
    }
  };
}

/// The names that scripts rely on.
void add_headline(Json& summary, const Trial& trial) {
  summary.update({{"route", trial.details.at("route")},
                  {"latency_ms", trial.measurements.at("latency")},
                  {"error", trial.measurements.at("error")}});
}

/// Such as "46 sites in fp16, 2 in tf32"; empty if all are alike.
std::string precision_counts(const Trial& trial) {
  std::map<std::string, int> counts;
  for (const std::string precision : trial.details.at("precision_by_site")) ++counts[precision];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} in {}", count, name));
  return counts.size() > 1 ? fmt::to_string(fmt::join(parts, ", ")) : "";
}

/// A route for people: a knob that is set at many sites is only counted.
void abridge_route(Trial& trial) {
  constexpr int kMostSitesShown = 3;
  const Route route = Route::parse(trial.details.at("route").get<std::string>());
  std::map<std::string, int> sites;
  for (const auto& [key, value] : route.settings()) sites[key.knob] += key.site.empty() ? 0 : 1;
  Route shown;
  for (const auto& [key, value] : route.settings()) {
    if (key.site.empty() || sites[key.knob] <= kMostSitesShown) shown.set(key, value);
  }
  std::string text = shown.text();
  for (const auto& [knob, count] : sites) {
    if (count > kMostSitesShown)
      text += fmt::format("{}({} at {} sites)", text.empty() ? "" : " ", knob, count);
  }
  trial.details["route"] = text;
}

class TuneCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("MODEL", model_.path, "The ONNX model").required();
    options.add("-o,--output", job_.engine, "The engine file to write").required();
    model_.declare_building(options);
    options
        .add("--space", job_.space,
             "Routes to search, such as '-precision=[fp16|bf16]'; else every knob that applies")
        .shown_as("EXPRESSION");
    search_.declare(options);
    options
        .add("--score", job_.score_name,
             "Scores the outputs in $DYNOTUNE_OUTPUTS, printing named values as JSON")
        .shown_as("COMMAND");
    options.add("--search-samples", search_samples_,
                "Samples of each shape that the search sees; finalists see all");
    options.add("--batch-sizes", counts_into(job_.batch_sizes), "Also search the batch size")
        .shown_as("1,8,32");
    options
        .add("--streams", counts_into(job_.stream_counts),
             "Also search the number of concurrent streams")
        .shown_as("1,2,4");
    options.add("--include-transfers", job_.include_transfers,
                "Time from host inputs to host outputs");
    declare_gpu_tuning(options, job_.gpu_tuning);
    options.add_json(json_);
  }

  void run() override {
    complete_job();
    model_tuning::require_sound(job_);
    log_settings(model_tuning::whole_goal(job_), job_.search);
    const StopOnSignals signals;
    const model_tuning::Result result = model_tuning::tune(job_);
    json_ ? print_document(result) : print_tables(result);
  }

 private:
  void complete_job() {
    for (const fs::path& written : {job_.engine, search_.study}) {
      if (written.empty()) continue;
      require_distinct(written, model_.path);
      for (const CustomOperator& each : model_.operators) require_distinct(written, each.file);
      for (const auto& [inputs, reference] : model_.sources.files) {
        require_distinct(written, inputs);
        if (!reference.empty()) require_distinct(written, reference);
      }
    }
    job_.pinned = model_.full_route();
    for (const std::string& text : search_.max_errors)
      job_.error_limits.push_back(parse_error_limit(text));
    job_.goal = {search_.objectives, search_.limits};
    job_.search = search_.search_options(model_tuning::kDefaultBudgetSeconds);
    job_.study = search_.study;
    job_.warm_start = search_.warm_start;
    job_.device = model_.device;
    job_.search_samples = search_samples_;
    if (!job_.score_name.empty()) {
      job_.score = model_tuning::command_score(job_.score_name, job_.search.trial_timeout_seconds);
    }
    job_.model_path = model_.path;
    job_.output_tensors = model_.output_tensors;
    job_.timing_cache = model_.timing_cache;
    job_.model = model_.load_model();
    job_.samples = gather_samples(*job_.model, model_.sources);
  }

  void print_document(const model_tuning::Result& result) const {
    Json document = verdict_summary(result.study, result.verdict);
    add_headline(document["best"], result.verdict.best);
    if (result.verdict.baseline) add_headline(document["default"], *result.verdict.baseline);
    document.update(study_summary(result.study));
    // A point lists every knob of every site; its route says the same in a line.
    const auto shorten = [&](Json& summary) {
      summary.erase("parameters");
      const Trial& trial = result.study.trials.at(summary.at("trial"));
      summary["route"] = trial.details.at("route");
      summary.update(model_tuning::settings_of(result.study.problem.space, trial.point));
    };
    shorten(document["best"]);
    if (result.verdict.baseline) shorten(document["default"]);
    for (Json& summary : document["front"]) shorten(summary);
    Json& plain = document["plain_fp16"];
    if (const auto& rival = result.plain_fp16) {
      plain = trial_summary(rival->trial, result.study.problem.space);
      shorten(plain);
      if (result.study.goal.is_measured(rival->trial)) add_headline(plain, rival->trial);
      plain["gain"] = gain_summary(rival->gain);
    }
    document["best"]["precision_by_site"] = result.verdict.best.details.at("precision_by_site");
    document.update({{"engine", job_.engine.string()},
                     {"study", result.study_path.string()},
                     {"device", result.device},
                     {"overflow_sites", result.overflow_sites}});
    print_json(document);
  }

  void print_tables(model_tuning::Result result) const {
    for (Trial& trial : result.study.trials) abridge_route(trial);
    abridge_route(result.verdict.best);
    const Trial& best = result.verdict.best;
    print_study_summary(result.study);
    fmt::print("\n");
    print_verdict(result.study, result.verdict, result.plain_fp16);
    const Json settings = model_tuning::settings_of(result.study.problem.space, best.point);
    for (const auto& [name, value] : settings.items())
      fmt::print("Run it with {} = {}\n", name, value_text(value));
    if (const std::string counts = precision_counts(best); !counts.empty())
      fmt::print("Sites: {}\n", counts);
    if (!result.overflow_sites.empty()) {
      fmt::print("fp16 overflows at: {}\n", fmt::join(result.overflow_sites, ", "));
    }
    fmt::print("Wrote {} for {}; the study is {}\n", printable(job_.engine.string()), result.device,
               printable(result.study_path.string()));
  }

  ModelFlags model_;
  SearchFlags search_;
  model_tuning::Job job_;
  std::optional<int> search_samples_;
  bool json_ = false;
};

const Register<TuneCommand> kTuneCommand(
    "tune", "Search an ONNX model's routes for the best engine inside your limits");

const PickWriter kPickModel(model_tuning::kModelKind, [](const PickRequest& request) {
  const Json& stored = request.study.problem.context;
  require_distinct(request.output,
                   request.model.empty() ? fs::path(stored.value("model", "")) : request.model);
  model_tuning::write_trial_engine(request.study, request.trial, request.output, request.model,
                                   request.device);
});

}  // namespace
}  // namespace dynotune::cli
