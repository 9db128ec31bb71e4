#include "model_tuning/simulation.h"

#include <fmt/format.h>

#include "model_tuning/route_space.h"
#include "model_tuning/strategy/guided.h"

namespace dynotune::model_tuning {
namespace {

const Knob kSimulatedKnob({.name = "schedule:simulated",
                           .values = {"off", "on"},
                           .help = "Simulated.",
                           .gain = 0.01,
                           .rebuild = Rebuild::relaunch});

struct Format {
  double time;
  double error;
};

const std::map<std::string, Format> kFormats{
    {"model", {8, 1e-8}}, {"fp32", {8, 1e-8}},  {"tf32", {2, 1.5e-4}}, {"fp16", {1, 2e-4}},
    {"bf16", {1, 16e-4}}, {"fp8", {0.6, 8e-3}}, {"int8", {0.6, 5e-3}}};

}  // namespace

SimulatedModel::SimulatedModel(bool has_int8) {
  std::vector<std::string> precisions{"model", "fp32", "tf32", "fp16", "bf16", "fp8"};
  if (has_int8) precisions.emplace_back("int8");
  survey_.knobs = {{kPrecisionKnob, precisions}, {kSimulatedKnob.name, kSimulatedKnob.values}};
  for (int layer = 0; layer < 12; ++layer) {
    for (int kind = 0; kind < 4; ++kind) {
      const std::string site = fmt::format("{}.{}", layer, kind);
      survey_.sites.push_back({site, std::to_string(kind), 0.01 * (1 + kind)});
      survey_.knobs["precision@" + site] = precisions;
      if (layer == 0) survey_.knobs["tactic:alike@" + site];
    }
  }
  space_ = Space(derived_parameters(survey_, {}));
}

void SimulatedModel::offer(const std::string& knob) {
  const Knob& facts = knob_named(knob);
  survey_.knobs[knob] = facts.values;
  for (const Site& site : survey_.sites) {
    if (facts.per_site) survey_.knobs[knob + "@" + site.name] = facts.values;
  }
  space_ = Space(derived_parameters(survey_, {}));
}

Outcome SimulatedModel::evaluate(const TrialRequest& request) {
  const Route route = route_at(space_, request.point, {});
  const Choices choices(route);
  double latency = 0;
  double squares = 0;
  Outcome outcome;
  for (const Site& site : survey_.sites) {
    const std::string precision = choices.peek(knob_named(kPrecisionKnob), site.name);
    if (precision == "fp16" && overflowing.contains(site.name)) {
      return Outcome::failure(TrialStatus::wrong, "NaN");
    }
    const double factor = touchiness.contains(site.name) ? touchiness[site.name] : 1;
    latency += site.milliseconds * kFormats.at(precision).time;
    if (precision == "int8" && slow_to_convert.contains(site.kind))
      latency += 2 * site.milliseconds;
    squares += std::pow(kFormats.at(precision).error * factor, 2);
    outcome.details["precision_by_site"][site.name] = precision;
  }
  for (const auto& [setting, factor] : effects) {
    if ((route.text() + " ").find(setting + " ") != std::string::npos) latency *= factor;
  }
  outcome.measurements = {{"latency", latency}, {"error", std::sqrt(squares)}};
  outcome.details["rel_l2"] = std::sqrt(squares);
  outcome.details["route"] = route.text();
  outcome.details["groups"] = groups_to_json({{"0.0", 0.1, {1.02, 1.05}},
                                              {"0.1", 0.2, {1.9}},
                                              {"0.2", 0.3, {1.03, 1.1}},
                                              {"0.3", 0.4, {1.01, 1.04}}});
  return outcome;
}

Problem SimulatedModel::problem() const {
  return {.kind = "model", .space = space_, .first_points = {space_.default_point()}};
}

void SimulatedModel::search(Study& study, size_t trials, double error_bound) {
  run_search(study, *this,
             {.max_trials = trials,
              .custom_strategy = guided_strategy(survey_, error_bound, 60, earlier)});
}

}  // namespace dynotune::model_tuning
