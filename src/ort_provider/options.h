#pragma once

#include <set>

#include "engine/runtime.h"
#include "engine/samples.h"
#include "measure/accuracy.h"
#include "ort_provider/ort_api.h"

namespace dynotune::ort {

/// docs/onnxruntime.md describes each.
struct Options {
  Route route;
  SampleSources sources;
  fs::path timing_cache;
  /// More devices that a precompiled model has plans for.
  std::vector<std::string> targets;
  std::set<std::string> excluded_operators;
  /// The custom ones, as Model::load takes them.
  Json operators;

  std::vector<ErrorLimit> error_limits;
  std::optional<double> budget_seconds;
  std::optional<size_t> trials;

  fs::path engine;
  LoadOptions loading;
  std::optional<void*> stream;
  /// By default only on the CPU, since ONNX Runtime must then keep each weight on the device.
  bool checks_initializers = false;

  // ONNX Runtime's own ep.context_* options.
  bool writes_context = false;
  bool embeds_context = false;
  fs::path context_path;
  std::string context_prefix;

  /// Whether it is built in, or one of `operators`.
  bool has_operator(const std::string& name) const;
  bool tunes() const { return budget_seconds || trials || !error_limits.empty(); }
};

/// From a session's configuration. Throws InputError, also for an option of ours that is unknown.
Options parse_options(const Entries& configuration, const std::string& device);

/// Only Options::operators.
Json operators_in(const Entries& configuration);

}  // namespace dynotune::ort
