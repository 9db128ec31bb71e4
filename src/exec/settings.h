#pragma once

#include "dynotune/custom_operator.h"
#include "exec/arguments.h"
#include "measure/accuracy.h"
#include "route/route.h"

namespace dynotune::exec {

struct ShapeRange {
  TensorList min;
  TensorList opt;
  TensorList max;
};

struct BuildSettings {
  fs::path onnx;
  fs::path load_engine;
  fs::path save_engine;
  fs::path timing_cache;
  /// As open_device takes it.
  std::string device;
  std::vector<ShapeRange> profiles;
  /// From --fp16 and the like, the narrowest first. With none, the model's types hold.
  std::vector<std::string> precisions;
  bool wants_best = false;
  /// Types by the names of ONNX nodes.
  TensorList layer_precisions;
  TensorList layer_output_types;
  /// Of --hardwareCompatibilityLevel, in lower case.
  std::string compatibility;
  fs::path refit_model;
  std::vector<CustomOperator> operators;
  bool allows_tf32 = true;
  /// From --setBuildRoute and the flags that stand for knobs.
  Route route;
  /// The types that --inputIOFormats and --outputIOFormats name; an empty one is the model's.
  std::vector<std::string> input_types;
  std::vector<std::string> output_types;
};

/// One set of inputs to run, with what it should give.
struct Pair {
  TensorList inputs;
  TensorList references;
  TensorList shapes;
  std::optional<double> threshold;
  /// Of the inputs that decide a shape, where the flags for shapes give them.
  TensorMap values;
};

struct CheckSettings {
  /// At least one. The first is timed.
  std::vector<Pair> pairs;
  int profile = 0;
  ErrorMetric metric = ErrorMetric::l0;
  ElementTolerance tolerance;
};

struct TimingSettings {
  bool skip = false;
  double warm_up_ms = 200;
  /// Negative: until interrupted.
  double duration_s = 3;
  int iterations = 10;
  int streams = 1;
  double idle_ms = 0;
  bool includes_transfers = false;
  bool uses_graphs = true;
  bool spins = true;
};

/// What to print, and where to write it.
struct Dump {
  bool is_printed = false;
  fs::path file;

  bool is_wanted() const { return is_printed || !file.empty(); }
};

struct ReportSettings {
  int average_runs = 10;
  std::vector<double> percentiles{90, 95, 99};
  fs::path times;
  Dump output;
  Dump profile;
  Dump layers;
  bool dumps_raw = false;
  bool lists_ranges = false;
  std::string verbosity = "layer_names_only";
};

struct SweepSettings {
  std::string expression;
  std::vector<RouteTerm> terms;
  std::string search = "fast";
  fs::path cache = "best_config.json";
  /// 0 or less for no limit.
  double timeout_s = -1;
  double route_timeout_s = 600;
  bool is_dry = false;
  bool saves_all = false;
};

struct Settings {
  std::vector<std::string> words;
  bool is_verbose = false;
  BuildSettings build;
  CheckSettings check;
  TimingSettings timing;
  ReportSettings report;
  std::optional<SweepSettings> sweep;
  /// For flags that are accepted and change nothing.
  std::vector<std::string> warnings;
};

/// `words` leaves out the program's name. Throws InputError.
Settings parse_settings(const std::vector<std::string>& words);

}  // namespace dynotune::exec
