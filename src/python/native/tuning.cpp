#include "dynotune/tuning.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "kernel_tuning/formats/recorded.h"
#include "kernel_tuning/public_options.h"
#include "python/native/bindings.h"
#include "python/native/conversions.h"
#include "python/native/stop_request.h"

namespace dynotune::python {
namespace {

template <class Trial>
nb::dict shared_fields(const Trial& trial) {
  nb::dict fields;
  fields["number"] = trial.number;
  fields["status"] = trial.status;
  fields["cause"] = text_of(trial.cause);
  fields["measurements"] = trial.measurements;
  return fields;
}

nb::dict fields_of(const ModelTrial& trial) {
  nb::dict fields = shared_fields(trial);
  fields["accepted"] = trial.accepted;
  fields["route"] = text_of(trial.route);
  fields["point"] = trial.point;
  return fields;
}

nb::dict fields_of(const KernelTrial& trial) {
  nb::dict fields = shared_fields(trial);
  fields["parameters"] = trial.parameters;
  return fields;
}

template <class Trial>
nb::list list_of(const std::vector<Trial>& trials, size_t first = 0) {
  nb::list list;
  for (size_t k = first; k < trials.size(); ++k) list.append(fields_of(trials[k]));
  return list;
}

/// What the two kinds of search have in common. `given` keeps the callbacks alive.
template <class Search>
void read_search(const Options& given, const StopRequest& stop, Search& search) {
  given.read("device", search.device);
  given.read("tune_clocks", search.tune_clocks);
  given.read("tune_power_limit", search.tune_power_limit);
  given.read("minimize", search.minimize);
  given.read("maximize", search.maximize);
  given.read("limits", search.limits);
  given.read("max_error", search.max_errors);
  given.read("budget", search.budget_seconds);
  given.read("trials", search.trials);
  given.read("trial_timeout", search.trial_timeout_seconds);
  given.read("strategy", search.strategy);
  given.read("seed", search.seed);
  given.read("study", search.study);
  given.read("warm_start", search.warm_start);
  search.stop = &stop.is_made;
  search.on_trial = [&given](const auto& trial) {
    const nb::gil_scoped_acquire held;
    given["on_trial"](fields_of(trial));
  };
}

template <class Result, class Search>
Result without_gil(Result (*tune)(const Search&), const Search& search) {
  const nb::gil_scoped_release released;
  return tune(search);
}

template <class Result>
nb::dict shared_results(const Result& result) {
  nb::dict fields;
  fields["best"] = fields_of(result.best);
  fields["front"] = list_of(result.front);
  fields["trials"] = list_of(result.trials);
  return fields;
}

void read_sample(nb::handle source, SampleTensors& tensors, std::filesystem::path& file) {
  if (nb::isinstance<nb::dict>(source)) {
    tensors = unpack_sample(source);
  } else if (!source.is_none()) {
    file = nb::cast<std::filesystem::path>(source);
  }
}

void read_callbacks(const Options& given, ModelTuningOptions& search) {
  if (!given["score"].is_none()) {
    search.score = [&given](const std::map<int, SampleTensors>& outputs) {
      const nb::gil_scoped_acquire held;
      nb::list samples;
      for (const auto& [number, tensors] : outputs) samples.append(pack_sample(tensors));
      return nb::cast<std::map<std::string, double>>(given["score"](samples));
    };
  }
  if (given["propose"].is_none()) return;
  // Python keeps the trials that it has been told of.
  search.propose = [&given, told = size_t{0}](const TuningSpace& space,
                                              const std::vector<ModelTrial>& trials) mutable {
    const nb::gil_scoped_acquire held;
    const nb::list news = list_of(trials, told);
    told = std::max(told, trials.size());
    return nb::cast<std::optional<TuningPoint>>(given["propose"](space, news));
  };
}

nb::dict run_model_search(const nb::dict& values, const StopRequest& stop) {
  const Options given(values);
  ModelTuningOptions search;
  read_search(given, stop, search);
  read_callbacks(given, search);
  given.read("model", search.model);
  given.read("output", search.engine);
  given.read("shapes", search.shapes);
  given.read("dims", search.dimensions);
  given.read("state", search.states);
  search.operators = unpack_operators(given["operators"]);
  given.read("search_samples", search.search_samples);
  given.read("route", search.route);
  given.read("space", search.space);
  given.read("batch_sizes", search.batch_sizes);
  given.read("streams", search.streams);
  given.read("include_transfers", search.include_transfers);
  given.read("score_name", search.score_name);
  for (const nb::handle pair : given["samples"]) {
    TuningSample& sample = search.samples.emplace_back();
    read_sample(pair[0], sample.inputs, sample.inputs_file);
    read_sample(pair[1], sample.reference, sample.reference_file);
  }

  const ModelTuningResult result = without_gil(tune_model, search);
  nb::dict fields = shared_results(result);
  fields["default"] =
      result.default_route ? nb::object(fields_of(*result.default_route)) : nb::none();
  fields["gain"] = result.gain;
  fields["gain_interval"] = nb::make_tuple(result.gain_low, result.gain_high);
  fields["overflow_sites"] = result.overflow_sites;
  fields["study"] = result.study;
  return fields;
}

nb::dict run_kernel_search(const nb::dict& values, const StopRequest& stop) {
  const Options given(values);
  KernelTuningOptions search;
  read_search(given, stop, search);
  given.read("problem", search.problem);
  given.read("problem_text", search.problem_text);
  given.read("folder", search.problem_folder);
  given.read("replay", search.replay);
  given.read("build_command", search.build_command);
  given.read("run_command", search.run_command);
  given.read("repeats", search.repeats);
  given.read("jobs", search.jobs);
  given.read("launches", search.launches);
  given.read("cold_l2", search.cold_l2);
  given.read("energy", search.energy);
  given.read("metrics", search.metrics);
  given.read("results", search.results);
  given.read("header", search.header);
  return shared_results(without_gil(tune_kernel, search));
}

/// `points` holds the valid ones, each as an int32 for each parameter.
Problem delegated_problem(const Json& described, const nb::bytes& points) {
  std::vector<Parameter> parameters;
  for (const Json& parameter : described.at("parameters"))
    parameters.push_back({.name = parameter.at(0), .values = parameter.at(1)});
  std::vector<Point> valid;
  const auto* choices = static_cast<const int*>(points.data());
  for (size_t at = 0; at < points.size() / sizeof(int); at += parameters.size())
    valid.emplace_back(choices + at, choices + at + parameters.size());
  Problem problem{.kind = "kernel", .name = described.at("name")};
  problem.identity = described.at("identity");
  problem.context = described.at("context");
  problem.space = Space(std::move(parameters), kernel_tuning::constraint_to(std::move(valid)));
  problem.first_points = described.at("first_points");
  problem.units = described.at("units");
  return problem;
}

nb::dict run_delegated_search(const nb::dict& values, const StopRequest& stop) {
  const Options given(values);
  KernelTuningOptions search;
  read_search(given, stop, search);
  given.read("results", search.results);
  given.read("header", search.header);
  kernel_tuning::Delegate delegate{delegated_problem(
      Json::parse(nb::cast<std::string>(given["problem"])), nb::bytes(given["points"]))};
  given.read("slots", delegate.slots);
  delegate.evaluate = [&given](const TrialRequest& request) {
    const nb::gil_scoped_acquire held;
    return outcome_from_json(
        Json::parse(nb::cast<std::string>(given["evaluate"](request.point, request.slot))));
  };
  const KernelTuningResult result = [&] {
    const nb::gil_scoped_release released;
    return kernel_tuning::tune(search, std::move(delegate));
  }();
  return shared_results(result);
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::class_<StopRequest>(module, "StopRequest")
      .def(nb::init<>())
      .def("make", [](StopRequest& stop) { stop.is_made = true; })
      .def("is_made", [](const StopRequest& stop) { return stop.is_made.load(); });
  module.def("tune", run_model_search);
  module.def("tune_kernel", run_kernel_search);
  module.def("tune_delegated", run_delegated_search);
}

}  // namespace dynotune::python
