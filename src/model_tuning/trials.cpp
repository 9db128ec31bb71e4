#include "model_tuning/trials.h"

#include <future>

#include "base/error.h"
#include "base/log.h"
#include "model_tuning/measurements.h"
#include "model_tuning/recipe.h"
#include "model_tuning/route_space.h"
#include "onnx/custom/descriptions.h"
#include "onnx/defaults.h"
#include "onnx/state.h"

namespace dynotune::model_tuning {
namespace {

/// A first build times every tactic, which a trial seldom does.
constexpr double kBuildTimeouts = 10;
/// A build that a tactic brought down leaves that tactic out the next time.
constexpr int kAttempts = 3;

WorkerSetup setup_for(const Job& job, const std::vector<Case>& cases, const Route& pinned) {
  const Goal goal = whole_goal(job);
  const WorkerBrief brief{
      .model_file = job.model_path.filename().string(),
      .output_tensors = job.output_tensors,
      .given_defaults = onnx::given_defaults(*job.model),
      .state = onnx::state_to_json(*job.model),
      .operators = onnx::operators_of(*job.model),
      .timing_cache = job.timing_cache.string(),
      .batched_inputs = batched_inputs(*job.model),
      .error_limits = measured_errors(job),
      // With nothing pinned the default is the reference; otherwise its speed is of no interest.
      .reference_route = pinned.settings().empty() ? "" : fmt::format("-{}=0", kEffortKnob),
      .measures_energy = uses_energy(goal),
      .measures_tail = goal.uses("latency_p99"),
      .include_transfers = job.include_transfers,
      .tunes_streams = !job.stream_counts.empty(),
      .returns_outputs = static_cast<bool>(job.score)};
  WorkerSetup setup = to_setup(brief, cases);
  setup.files[brief.model_file] = fs::absolute(job.model_path);
  for (const fs::path& data : job.model->external_files()) {
    setup.files[data.string()] = setup.files[brief.model_file].parent_path() / data;
  }
  return setup;
}

}  // namespace

Trials::Trials(const Job& job, const std::vector<Case>& cases, const Space& space,
               const Route& pinned)
    : job_(job),
      cases_(cases),
      space_(space),
      pinned_(pinned),
      scorer_(job.score, built_in_measurements(job)),
      pool_(setup_for(job, cases, pinned), {.devices = {job.device}, .stop = job.search.stop},
            [this](const TrialRequest& trial) {
              Request request = request_at(trial.point);
              if (whole_goal(job_).objectives[0].name == "latency")
                request.latency_to_beat = trial.best_so_far.value_or(0);
              return to_message(request);
            }) {}

std::string Trials::card() { return pool_.first().describe().at("card"); }

Request Trials::request_at(const Point& point) {
  Request request{.route = route_at(space_, point, pinned_).text(),
                  .gpu_settings = gpu_settings_of(space_, point),
                  .timing_seconds = timing_seconds()};
  if (const auto index = space_.find(kBatchParameter)) request.batch = space_.value(point, *index);
  if (const auto index = space_.find(kStreamsParameter))
    request.streams = space_.value(point, *index);
  if (const auto index = space_.find(kRankingParameter);
      index && space_.value(point, *index) == "in_graph") {
    const std::scoped_lock lock(mutex_);
    request.ranks_in_graph = true;
    request.graph_times = graph_times_;
  }
  return request;
}

Request Trials::request_to(Request::Action action, const Route& route) const {
  return {.action = action,
          .route = route.text(),
          .batch = job_.batch_sizes.empty() ? 0 : job_.batch_sizes[0],
          .timing_seconds = timing_seconds()};
}

Request Trials::request_for(const Trial& trial, Request::Action action) {
  Request request = request_at(trial.point);
  request.ranks_in_graph = false;
  request.action = action;
  request.route = trial.details.at("route");
  return request;
}

Reply Trials::insist(const Request& request, const StopFlag* stop) {
  for (int attempt = 1;; ++attempt) {
    Reply reply = pool_.first().call(to_message(request),
                                     kBuildTimeouts * job_.search.trial_timeout_seconds, stop);
    if (reply.status == Reply::Status::abandoned) fail("stopped before any route was measured");
    if (reply.ok() || reply.status == Reply::Status::refused || attempt == kAttempts) return reply;
    log_warning("trying again: {}", reply.cause);
  }
}

void Trials::time_tactics_for(double seconds) { timing_ends_ = watch_.seconds() + seconds; }

double Trials::timing_seconds() const {
  const bool is_stopped = job_.search.stop != nullptr && *job_.search.stop;
  return is_stopped ? 0 : timing_ends_ - watch_.seconds();
}

Survey Trials::survey(const Route& route, double seconds) {
  Request request = request_to(Request::Action::survey, route);
  request.build_seconds = seconds;
  return survey_from_json(insist(request, job_.search.stop).require().body);
}

std::optional<Survey> Trials::survey_if_in_time(const Route& route, double seconds) {
  if (seconds <= 0) return std::nullopt;
  Request request = request_to(Request::Action::survey, route);
  request.build_seconds = seconds;
  request.is_optional = true;
  const Json answer = insist(request, job_.search.stop).require().body;
  return answer.is_null() ? std::nullopt : std::optional(survey_from_json(answer));
}

void Trials::compile_side_by_side(const Route& first, const Route& second) {
  const auto compile = [this](Worker& worker, const Route& route) {
    worker.call(to_message(request_to(Request::Action::compile, route)),
                kBuildTimeouts * job_.search.trial_timeout_seconds, job_.search.stop);
  };
  WorkerSetup setup = setup_for(job_, cases_, pinned_);
  setup.device = job_.device.empty() ? "cuda" : job_.device;
  auto spare = std::async(std::launch::async, [&] { compile(*local_worker(setup), first); });
  compile(pool_.first(), second);
  spare.wait();
}

void Trials::learn_from(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  const auto recipe = outcome.details.find("recipe");
  if (recipe != outcome.details.end() && recipe->contains("calibration_id") &&
      recipe->contains("calibration"))
    stored_calibrations_.insert(recipe->at("calibration_id"));
  if (!outcome.details.contains("graph_times")) return;
  graph_times_.merge(outcome.details["graph_times"].get<decltype(graph_times_)>());
}

void Trials::calibrate() {
  pool_.calibrate(space_.default_point(),
                  {"latency", "latency_p99", "throughput", "energy", "energy_per_sample", "power"},
                  kBuildTimeouts * job_.search.trial_timeout_seconds, job_.search.stop);
}

Outcome Trials::evaluate(const TrialRequest& request) {
  Outcome outcome = pool_.evaluate(request);
  if (!outcome.details.contains("route"))
    outcome.details["route"] = request_at(request.point).route;
  scorer_.apply(outcome, outcome.details.value("plan", ""), request.abandon);
  if (outcome.details.contains("recipe")) {
    const std::scoped_lock lock(mutex_);
    store_calibration_once(outcome.details["recipe"], stored_calibrations_);
  }
  learn_from(outcome);
  return outcome;
}

Outcome Trials::time_again(const Trial& trial) {
  Request request = request_for(trial, Request::Action::time_again);
  request.skips_energy = !finals_need_energy(job_.goal);
  return pool_.first()
      .call(to_message(request), job_.search.trial_timeout_seconds, job_.search.stop)
      .outcome();
}

const Outcome& Trials::check_all_samples(const Trial& trial) {
  const std::string plan = trial.details.at("plan");
  if (!checked_plans_.contains(plan)) {
    Outcome outcome =
        insist(request_for(trial, Request::Action::check_all_samples), nullptr).outcome();
    scorer_.apply(outcome, plan + " on all samples");
    checked_plans_[plan] = std::move(outcome);
  }
  return checked_plans_[plan];
}

void Trials::save(const Trial& trial, const fs::path& path) {
  Request request = request_for(trial, Request::Action::save);
  request.path = fs::absolute(path).string();
  insist(request, nullptr).require();
}

}  // namespace dynotune::model_tuning
