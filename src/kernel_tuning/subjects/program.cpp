#include <algorithm>
#include <cmath>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "expression/operators.h"
#include "kernel_tuning/formats/compiler_log.h"
#include "kernel_tuning/formats/header.h"
#include "kernel_tuning/formats/printed.h"
#include "kernel_tuning/problem/configuration_space.h"
#include "kernel_tuning/problem/includes.h"
#include "kernel_tuning/subjects/program_sources.h"
#include "kernel_tuning/subjects/run_energy.h"
#include "kernel_tuning/subjects/subject.h"
#include "measure/statistics.h"
#include "search/stand_ins.h"

namespace dynotune::kernel_tuning {
namespace {

/// A problem file is data, so it cannot choose what the shell or the loader runs.
bool steers_the_shell(const std::string& name) {
  static const std::set<std::string> names{"BASH_ENV", "BASHOPTS", "CDPATH", "ENV",   "HOME",
                                           "IFS",      "PATH",     "PS4",    "SHELL", "SHELLOPTS"};
  return names.contains(name) || name.starts_with("LD_") || name.starts_with("DYNOTUNE_");
}

/// The medians; NaN where any run had it.
Measurements typical_measurements(const std::map<std::string, std::vector<double>>& samples) {
  Measurements typical;
  for (const auto& [name, values] : samples) {
    const bool finite = std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
    typical[name] = finite ? median(values) : NAN;
  }
  return typical;
}

class ProgramSubject : public Subject {
 public:
  ProgramSubject(const TuningSettings& settings, const Needs& needs)
      : commands_(settings.program), needs_(needs) {
    const ConfigurationSpace space(*settings.problem);
    for (const Parameter& parameter : space.parameters) {
      if (!steers_the_shell(parameter.name)) continue;
      fail<InputError>("{}: parameters become environment variables, so none can be named {}",
                       settings.problem->name, parameter.name);
    }
    if (commands_.repeats < 1) fail<InputError>("a program must be run at least once");
    has_open_measurements = true;
    has_finals = true;
    constants = space.constants;
    inputs = program_sources(*settings.problem, commands_);
    problem = {.kind = "program",
               .name = settings.problem->top()["General"]["BenchmarkName"].text_or(
                   fs::path(settings.problem->name).filename()),
               .identity = {{"build command", commands_.build},
                            {"run command", commands_.run},
                            {"sources", hash_of_files(inputs)},
                            {"conditions", space.condition_texts}},
               .context = {{"error_metric", "rel_l2"}},
               .space = space.space(),
               .units = {{"time", "ms"}, {"wall_time", "ms"}}};
    if (space.has_defaults) problem.first_points = {problem.space.default_point()};
    if (!settings.energy && !needs_energy(needs)) return;
    energy_.emplace(settings.kernel.device);
    problem.identity["energy sensors"] = energy_->names();
    problem.units.insert({{"energy", "J"}, {"power", "W"}});
  }

  void complete(Goal& goal) override {
    std::vector<std::string> limits;
    limits.reserve(goal.limits.size());
    for (const Limit& limit : goal.limits) limits.push_back(limit.text());
    problem.context[kCheckedAgainst] =
        limits.empty() ? "the exit status alone; --limit can bound what the program prints"
                       : fmt::format("the exit status, and {}", fmt::join(limits, " and "));
  }

  /// Another trial's build may have replaced this one's files, so a sample is a whole trial.
  double sample_seconds(const Trial& trial, const Needs& /*needs*/) const override {
    return trial.seconds;
  }

  Outcome evaluate(const TrialRequest& request) override {
    const TemporaryFolder folder;
    ProcessSpec spec{.environment = environment(request.point, folder),
                     .timeout_s = request.timeout_seconds,
                     .cancelled = [&] { return request.abandon != nullptr && *request.abandon; }};
    Outcome outcome;
    if (!commands_.build.empty()) {
      spec.argv = shell_argv(commands_.build);
      const ProcessResult built = run_process(spec);
      if (!built.succeeded()) return failure_of(built, true);
      outcome.details["compile_time"] = built.seconds * 1e3;
    }
    spec.argv = shell_argv(commands_.run);
    std::map<std::string, std::vector<double>> samples;
    std::map<std::string, std::vector<double>> own_samples;
    for (int repeat = 0; repeat < commands_.repeats; ++repeat) {
      const double joules_before = energy_ ? energy_->joules() : 0;
      const ProcessResult ran = run_process(spec);
      const double joules = energy_ ? energy_->joules() - joules_before : 0;
      if (!ran.succeeded()) return failure_of(ran, false);
      auto [measured, unreadable] = printed_measurements(plain_text(ran.output));
      for (const auto& [name, text] : unreadable) {
        if (!needs_.contains(name)) continue;
        return Outcome::failure(
            TrialStatus::run_failed,
            fmt::format("the '{}' that it printed is no number: {:.200}", name, text));
      }
      measured["wall_time"] = ran.seconds * 1e3;
      if (measured.contains("rel_l2")) measured.emplace("error", measured["rel_l2"]);
      for (const auto& [name, value] : measured) samples[name].push_back(value);
      Measurements own{{"time", measured["wall_time"]}};
      if (energy_) add_energy(joules, ran.seconds, own);
      for (const auto& [name, value] : own) own_samples[name].push_back(value);
    }
    outcome.details[kStandIns] = Json::object();
    for (const auto& [name, values] : own_samples) {
      if (samples.try_emplace(name, values).second)
        outcome.details[kStandIns][name] = Json::array();
    }
    outcome.measurements = typical_measurements(samples);
    for (const char* name : {"time", "error"}) {
      if (outcome.measurements.contains(name) && !outcome.measured(name))
        return Outcome::failure(TrialStatus::wrong, fmt::format("'{}' is not finite", name));
    }
    std::erase_if(outcome.measurements, [](const auto& entry) { return std::isnan(entry.second); });
    outcome.details["runtimes"] = samples["time"];
    return outcome;
  }

 private:
  std::map<std::string, std::string> environment(const Point& point,
                                                 const TemporaryFolder& folder) const {
    const Json values = problem.space.values_of(point);
    const fs::path header = folder / "parameters.h";
    write_file(header, std::string(kTrialHeaderMark) + parameter_macros(problem.space, point));
    std::map<std::string, std::string> variables{{"DYNOTUNE_PARAMETERS", to_text(values)},
                                                 {"DYNOTUNE_HEADER", header},
                                                 {"DYNOTUNE_TRIAL_DIR", folder.path()}};
    for (const auto& [name, value] : values.items())
      variables[name] = value.is_boolean() ? macro_body(value) : python_text(value);
    return variables;
  }

  /// A counter moves in steps, which a short run can fall between.
  void add_energy(double joules, double seconds, Measurements& measured) {
    if (seconds < 1 && !std::exchange(has_warned_, true))
      log_warning("a run took {:.2g} s, too short for the energy counter to be accurate", seconds);
    measured.emplace("energy", joules > 0 ? joules : NAN);
    measured.emplace("power", joules > 0 ? joules / seconds : NAN);
  }

  static Outcome failure_of(const ProcessResult& result, bool is_build) {
    // A shell reports the signal that ended its command as 128 plus its number.
    const bool crashed = result.signal != 0 || result.exit_code > 128;
    TrialStatus status = crashed ? TrialStatus::crashed : TrialStatus::run_failed;
    if (is_build) status = TrialStatus::build_failed;
    if (result.timed_out) status = TrialStatus::timed_out;
    Outcome outcome = failure_with_log(
        status, fmt::format("the {} {}", is_build ? "build" : "run", result.ending()),
        result.errors.empty() ? result.output : result.errors);
    const int signal = result.signal != 0 ? result.signal : result.exit_code - 128;
    const bool was_killed = !result.timed_out && (signal == SIGKILL || signal == SIGTERM);
    if (was_killed) outcome.details.update(Outcome::setback(status, {}).details);
    return outcome;
  }

  ProgramSettings commands_;
  Needs needs_;
  std::optional<RunEnergy> energy_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<Subject> program_subject(const TuningSettings& settings, const Needs& needs) {
  return std::make_unique<ProgramSubject>(settings, needs);
}

}  // namespace dynotune::kernel_tuning
