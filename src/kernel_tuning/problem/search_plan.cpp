#include "kernel_tuning/problem/search_plan.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "measure/accuracy.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr double kKernelBudgetSeconds = 120;
constexpr double kProgramBudgetSeconds = 1800;
constexpr double kProgramTimeoutSeconds = 600;

Field problem_field(const TuningSettings& settings, const std::string& key) {
  static const Json nothing;
  return (settings.problem ? settings.problem->top() : Field(nothing, ""))[key];
}

Limit limit_on_error(const std::string& text) {
  ErrorLimit limit = parse_error_limit(text);
  if (limit.metric == ErrorMetric::l_inf) limit.metric = ErrorMetric::max_abs;
  std::string name(name_of(limit.metric));
  if (!limit.output.empty()) name = limit.output + ":" + name;
  return {.name = name == "rel_l2" ? "error" : name, .bound = limit.bound};
}

/// A limit from the file holds unless an earlier one bounds the same side of its measurement.
void add_file_limits(Goal& goal, const Field& list, Limit (*parse)(const std::string&)) {
  for (const Field& field : list.items()) {
    const std::string text = field.text();
    Limit limit;
    try {
      limit = parse(text);
    } catch (const InputError& error) {
      field.reject(error.what());
    }
    const auto replaces = [&](const Limit& given) {
      return given.name == limit.name && given.is_upper() == limit.is_upper();
    };
    if (std::ranges::none_of(goal.limits, replaces)) goal.limits.push_back(limit);
  }
}

/// Empty if the file names none, or one that only another tuner has.
std::string file_strategy(const Field& search) {
  static const std::map<std::string, std::string> ours{{"brute_force", "exhaustive"},
                                                       {"deterministic", "exhaustive"},
                                                       {"random_sample", "random"},
                                                       {"genetic_algorithm", "genetic"}};
  std::string name = lower_case(trimmed(search["Name"].text_or("")));
  if (ours.contains(name)) return ours.at(name);
  if (name.empty() || std::ranges::count(strategy_names(), name) > 0) return name;
  log_info("The problem asks for the strategy {:.60}, which is another tuner's.", to_text(name));
  return "";
}

double valid_configurations(const TuningSettings& settings, const Space& space) {
  if (!settings.replay.empty()) return space.list(SIZE_MAX)->size();
  return std::strtod(ConfigurationSpace(*settings.problem).conditions->count().c_str(), nullptr);
}

/// False if the file has none.
bool read_budgets(const TuningSettings& settings, const Space& space, SearchOptions& options) {
  const std::vector<Field> budgets = problem_field(settings, "Budget").items();
  for (const Field& budget : budgets) {
    const size_t type =
        budget["Type"].choice({"TuningDuration", "ConfigurationCount", "ConfigurationFraction"});
    double value = budget["BudgetValue"].number();
    if (!(value > 0)) budget["BudgetValue"].reject("a budget must be above 0");
    if (type == 0) {
      options.budget_seconds = std::min(options.budget_seconds, value);
      continue;
    }
    if (type == 2) value *= valid_configurations(settings, space);
    options.max_trials = std::min<size_t>(options.max_trials, std::clamp(value + 0.5, 1.0, 1e18));
  }
  return !budgets.empty();
}

}  // namespace

Field extension_field(const TuningSettings& settings, const std::string& key) {
  return problem_field(settings, "Dynotune")[key];
}

Goal planned_goal(const TuningSettings& settings) {
  Goal goal = settings.goal;
  for (const std::string& text : settings.max_errors) goal.limits.push_back(limit_on_error(text));
  add_file_limits(goal, extension_field(settings, "Limits"),
                  [](const std::string& text) { return Limit::parse(text); });
  add_file_limits(goal, extension_field(settings, "MaxError"), limit_on_error);
  if (!goal.objectives.empty()) return goal;
  for (const bool maximize : {false, true}) {
    for (const auto& name : extension_field(settings, maximize ? "Maximize" : "Minimize").texts())
      goal.objectives.push_back({name, maximize});
  }
  if (goal.objectives.empty()) goal.objectives = {{"time"}};
  return goal;
}

SearchOptions planned_search(const TuningSettings& settings, const Space& space) {
  if (settings.trials == 0) fail<InputError>("a search needs at least 1 trial");
  const bool is_program = !settings.program.run.empty();
  SearchOptions options{.strategy = settings.strategy, .seed = settings.seed};
  options.trial_timeout_seconds = settings.trial_timeout_seconds.value_or(
      is_program ? kProgramTimeoutSeconds : options.trial_timeout_seconds);
  options.budget_seconds = settings.budget_seconds.value_or(options.budget_seconds);
  options.max_trials = settings.trials.value_or(options.max_trials);
  const bool has_budget =
      settings.budget_seconds || settings.trials || read_budgets(settings, space, options);

  if (options.strategy.empty()) options.strategy = file_strategy(problem_field(settings, "Search"));
  if (options.strategy.empty())
    options.strategy = !has_budget && !settings.replay.empty() ? "exhaustive" : kDefaultStrategy;
  find_strategy(options.strategy);
  if (!has_budget && options.strategy != "exhaustive" && options.strategy != "full")
    options.budget_seconds = is_program ? kProgramBudgetSeconds : kKernelBudgetSeconds;
  return options;
}

}  // namespace dynotune::kernel_tuning
