#include "kernel_tuning/formats/recorded_entries.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

std::optional<double> recorded_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const auto spelled = spelled_number(value.get_ref<const std::string&>());
  return spelled ? std::optional(spelled->get<double>()) : std::nullopt;
}

/// Kernel Tuner writes a failure in the place of a value.
std::optional<Outcome> failure_marked_by(const Json& value) {
  static const std::map<std::string, TrialStatus> markers{
      {"CompilationFailedConfig", TrialStatus::build_failed},
      {"RuntimeFailedConfig", TrialStatus::run_failed},
      {"ErrorConfig", TrialStatus::run_failed},
      {"InvalidConfig", TrialStatus::invalid}};
  if (!value.is_string()) return std::nullopt;
  const auto found = markers.find(value.get_ref<const std::string&>());
  if (found == markers.end()) return std::nullopt;
  return Outcome::failure(found->second, "recorded as " + found->first);
}

/// Gives the measurements our names, and notes that they exist.
void finish_measurements(Outcome& outcome, Recording& recording) {
  static const std::vector<std::pair<std::string, std::string>> aliases{{"time", "TotalDuration"},
                                                                        {"energy", "nvml_energy"},
                                                                        {"energy", "ps_energy"},
                                                                        {"power", "nvml_power"},
                                                                        {"power", "ps_power"}};
  static const std::map<std::string, std::string> units{
      {"time", "ms"}, {"energy", "J"}, {"power", "W"}};
  Measurements& values = outcome.measurements;
  for (const auto& [ours, theirs] : aliases) {
    if (values.contains(theirs)) values.emplace(ours, values[theirs]);
  }
  for (const auto& [name, value] : values) {
    std::string& unit = recording.units[name];
    if (unit.empty() && units.contains(name)) unit = units.at(name);
  }
}

void keep_timings(Outcome& outcome, const Json& runtimes, const Json& compilation, double to_ms) {
  if (const auto spent = recorded_number(compilation))
    outcome.details["compile_time"] = *spent * to_ms;
  if (!runtimes.is_array()) return;
  for (const Json& runtime : runtimes) {
    if (const auto spent = recorded_number(runtime))
      outcome.details["runtimes"].push_back(*spent * to_ms);
  }
}

Outcome cache_outcome(const Json& entry, const std::set<std::string>& parameters) {
  Outcome outcome;
  for (const auto& [name, value] : entry.get_ref<const Json::object_t&>()) {
    if (parameters.contains(name)) continue;
    if (auto failure = failure_marked_by(value)) return *failure;
    if (const auto number = recorded_number(value)) outcome.measurements[name] = *number;
  }
  // The oldest caches give a failure a time of 1e20.
  const auto time = outcome.measurements.find("time");
  const bool untimed = time == outcome.measurements.end() || time->second >= 1e20;
  if (is_true(entry.value("__error__", Json())) || (entry.contains("time") && untimed))
    return Outcome::failure(TrialStatus::run_failed, "recorded without a time");
  return outcome;
}

/// Nothing if `unit` is not one of time.
std::optional<double> milliseconds_in(std::string_view unit) {
  static const std::map<std::string, double> table{
      {"s", 1e3},   {"second", 1e3},       {"ms", 1},    {"millisecond", 1}, {"milisecond", 1},
      {"us", 1e-3}, {"microsecond", 1e-3}, {"µs", 1e-3}, {"ns", 1e-6},       {"nanosecond", 1e-6}};
  std::string name = lower_case(trimmed(unit));
  if (name.ends_with("seconds")) name.pop_back();
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

Outcome t4_verdict(const Field& result) {
  using enum TrialStatus;
  constexpr std::array kStatuses{ok, build_failed, run_failed, timed_out, wrong, invalid};
  const Field invalidity = result["invalidity"];
  if (!invalidity) return {};
  const TrialStatus status = kStatuses[invalidity.choice(
      {"correct", "compile", "runtime", "timeout", "correctness", "constraints"})];
  if (status == ok) return {};
  return Outcome::failure(status, fmt::format("recorded with invalidity '{}'", invalidity.text()));
}

Outcome t4_outcome(const Field& result, double file_to_ms, Recording& recording) {
  Outcome outcome = t4_verdict(result);
  double to_ms = file_to_ms;
  bool has_time = false;
  for (const Field& measurement : result["measurements"].items()) {
    const std::string name = measurement["name"].text();
    std::string unit = measurement["unit"].text_or("");
    const Json value = measurement["value"] ? measurement["value"].json() : Json();
    std::optional<double> number = recorded_number(value);
    if (name == "time" || name == "TotalDuration") {
      has_time = true;
      to_ms = milliseconds_in(unit).value_or(file_to_ms);
      unit = "ms";
      if (number) *number *= to_ms;
    } else if (number && (unit == "mJ" || unit == "mW")) {
      *number /= 1000;
      unit.erase(0, 1);
    }
    if (!outcome.ok()) continue;
    if (const auto failure = failure_marked_by(value)) return *failure;
    if (!number) continue;
    outcome.measurements[name] = *number;
    recording.units.emplace(name, unit);
  }

  const Field times = result["times"];
  const auto value_in = [&](const char* key) { return times[key] ? times[key].json() : Json(); };
  keep_timings(outcome, value_in("runtimes"),
               value_in(times["compilation"] ? "compilation" : "compilation_time"), to_ms);
  // The schema requires `times`, and not `measurements`.
  if (outcome.ok() && !has_time && outcome.details.contains("runtimes")) {
    const Json& runtimes = outcome.details["runtimes"];
    double total = 0;
    for (const Json& runtime : runtimes) total += runtime.get<double>();
    outcome.measurements["time"] = total / runtimes.size();
  }
  return outcome;
}

/// In ms; 1 if the file names no unit.
double unit_of_time(const Field& root) {
  const Field unit = root["metadata"]["timeunit"];
  const std::string name = unit.text_or("");
  const std::optional<double> to_ms = name.empty() ? 1.0 : milliseconds_in(name);
  if (!to_ms) unit.reject(fmt::format("'{}' is not a unit of time", name));
  return *to_ms;
}

Outcome ktt_outcome(const Field& result, double to_ms) {
  using enum TrialStatus;
  constexpr std::array kStatuses{ok, run_failed, wrong, build_failed, run_failed};
  const TrialStatus status =
      kStatuses[result["Status"].choice({"Ok", "ComputationFailed", "ValidationFailed",
                                         "CompilationFailed", "DeviceLimitsExceeded"})];
  if (status != ok) return Outcome::failure(status, "recorded as " + result["Status"].text());
  Outcome outcome;
  Measurements& values = outcome.measurements;
  const std::vector<Field> launches = result["ComputationResults"].items();
  for (const Field& launch : launches) {
    values["time"] += launch["Duration"].number() * to_ms;
    // Those of several kernels do not add up.
    if (launches.size() > 1) continue;
    for (const auto& [ours, theirs] :
         {std::pair("registers", launch["CompilationData"]["RegistersCount"]),
          {"shared_bytes", launch["CompilationData"]["LocalMemorySize"]},
          {"local_bytes", launch["CompilationData"]["PrivateMemorySize"]},
          {"energy", launch["EnergyConsumption"]}}) {
      if (theirs) values[ours] = theirs.number();
    }
    for (const Field& counter : launch["ProfilingData"]["Counters"].items()) {
      if (counter["Value"]) values[counter["Name"].text()] = counter["Value"].number();
    }
  }
  if (result["TotalDuration"]) values["time"] = result["TotalDuration"].number() * to_ms;
  return outcome;
}

}  // namespace

std::vector<RecordedEntry> read_cache_entries(const Field& root, Recording& recording) {
  const Field keys = root["tune_params_keys"];
  std::vector<std::string> names = keys.texts();
  if (names.empty()) {
    for (const auto& [name, values] : root["tune_params"].members()) names.push_back(name);
  }
  if (names.empty()) keys.reject("the cache names no parameters");
  for (const std::string& name : names) {
    Parameter& parameter = recording.parameters.emplace_back(Parameter{.name = name});
    for (const Field& value : root["tune_params"][name].items())
      parameter.values.push_back(value ? value.json() : Json());
  }

  const std::set<std::string> parameters(names.begin(), names.end());
  std::vector<RecordedEntry> entries;
  for (const auto& [key, field] : root["cache"].members()) {
    const Json& entry = field.json();
    for (const std::string& name : names) {
      if (!entry.contains(name)) field[name].reject("the entry lacks this parameter");
    }
    Outcome outcome = cache_outcome(entry, parameters);
    keep_timings(outcome, entry.value("times", Json()), entry.value("compile_time", Json()), 1);
    finish_measurements(outcome, recording);
    entries.push_back({&entry, std::move(outcome)});
  }
  return entries;
}

std::vector<RecordedEntry> read_t4_entries(const Field& root, Recording& recording) {
  const double to_ms = unit_of_time(root);
  std::set<std::string> names;
  std::vector<RecordedEntry> entries;
  for (const Field& result : root["results"].items()) {
    const Field configuration = result["configuration"];
    if (!configuration.json().is_object()) configuration.reject("expected an object");
    for (const auto& member : configuration.json().items()) names.insert(member.key());
    Outcome outcome = t4_outcome(result, to_ms, recording);
    finish_measurements(outcome, recording);
    entries.push_back({&configuration.json(), std::move(outcome)});
  }
  for (const std::string& name : names) recording.parameters.push_back({.name = name});
  return entries;
}

std::vector<RecordedEntry> read_ktt_entries(const Field& root, Recording& recording) {
  const double to_ms = unit_of_time(root);
  recording.device = root["Metadata"]["Device"].text_or("");
  std::vector<RecordedEntry> entries;
  for (const Field& result : root["Results"].items()) {
    auto configuration = std::make_shared<Json>(Json::object());
    for (const Field& pair : result["Configuration"].items()) {
      const std::string name = pair["Name"].text();
      (*configuration)[name] = pair["Value"].json();
      if (std::ranges::count(recording.parameters, name, &Parameter::name) == 0)
        recording.parameters.push_back({.name = name});
    }
    if (configuration->empty()) continue;
    const std::string kernel = result["KernelName"].text_or(recording.name);
    if (!entries.empty() && kernel != recording.name)
      result["KernelName"].reject("the file has the results of several kernels; keep one's");
    recording.name = kernel;
    Outcome outcome = ktt_outcome(result, to_ms);
    finish_measurements(outcome, recording);
    entries.push_back({configuration.get(), std::move(outcome), configuration});
  }
  return entries;
}

}  // namespace dynotune::kernel_tuning
