#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dynotune/custom_operator.h"
#include "dynotune/dtype.h"
#include "dynotune/error.h"

namespace dynotune {

/// A dense row-major tensor on the host, which someone else owns.
struct SampleTensor {
  DType type = DType::f32;
  std::vector<std::int64_t> shape;
  const void* data = nullptr;
};

/// Tensors by their names in the model.
using SampleTensors = std::map<std::string, SampleTensor>;

/// Either tensors or files. Without a reference, the model's outputs in its own
/// types are the reference.
struct TuningSample {
  SampleTensors inputs;
  SampleTensors reference;
  /// As --inputs and --reference take them, so they may be folders of many samples.
  std::filesystem::path inputs_file;
  std::filesystem::path reference_file;
};

/// A value for each of some parameters, by name. The others have their defaults.
using TuningPoint = std::map<std::string, std::string>;

/// One route, and what measuring it gave.
struct ModelTrial {
  int number = 0;
  /// "ok", "invalid", "build_failed", "run_failed", "wrong", "crashed" or "timed_out".
  std::string status;
  std::string cause;
  /// Measured, and inside every limit.
  bool accepted = false;
  /// As a builder takes it.
  std::string route;
  /// What differs from the defaults, the batch size and the streams included.
  TuningPoint point;
  std::map<std::string, double> measurements;
};

/// Each parameter's values by its name, the default first.
using TuningSpace = std::map<std::string, std::vector<std::string>>;

/// The flags of `dynotune tune`, which docs/tuning.md describes. What is left empty has the
/// command's default. The callbacks are made one at a time.
struct ModelTuningOptions {
  std::filesystem::path model;
  /// The file to write; empty to search only.
  std::filesystem::path engine;
  /// Empty for ENGINE.study.jsonl, or for none without an engine. An existing study is resumed.
  std::filesystem::path study;
  std::string device;

  /// The tensors are copied before the search starts.
  std::vector<TuningSample> samples;
  /// Further shapes to build for, such as "ids=8x128", and sizes, such as "batch=1,8".
  std::vector<std::string> shapes;
  std::vector<std::string> dimensions;
  std::optional<std::size_t> search_samples;

  /// Pinned knobs, such as "-precision=fp16", and a route expression, such as "-a=[x|y]".
  std::string route;
  std::string space;
  std::vector<int> batch_sizes;
  std::vector<int> streams;
  bool include_transfers = false;
  bool tune_clocks = false;
  bool tune_power_limit = false;

  /// The first objective decides which trial of a front is `best`; those to minimise come first.
  std::vector<std::string> minimize;
  std::vector<std::string> maximize;
  /// Such as "latency<=2", and "rel_l2=1e-3".
  std::vector<std::string> limits;
  std::vector<std::string> max_errors;

  /// Named values that objectives and limits may use, from a candidate's outputs by the number of
  /// each sample. The tensors last until it returns. An Error from it fails the trial, unless it is
  /// the first call; any other exception ends the search. With several devices it is called on
  /// another thread.
  std::function<std::map<std::string, double>(const std::map<int, SampleTensors>&)> score;
  /// A study is resumed only under the same name, so change it when the score changes.
  std::string score_name;

  std::optional<double> budget_seconds;
  std::optional<std::size_t> trials;
  std::optional<double> trial_timeout_seconds;
  std::string strategy;
  std::uint64_t seed = 0;
  /// A strategy of your own: the next point to try, given the trials so far. The search skips a
  /// point that it has tried, and ends when there is no point and no trial is running.
  std::function<std::optional<TuningPoint>(const TuningSpace&, const std::vector<ModelTrial>&)>
      propose;

  /// Called after each trial, on the caller's thread.
  std::function<void(const ModelTrial&)> on_trial;
  /// Raise it from any thread to end the search with the best engine so far.
  const std::atomic<bool>* stop = nullptr;

  /// As BuilderConfig's. The samples that are tensors are then one sequence, and so is each folder.
  std::vector<std::string> states;

  /// Studies of other models or cards. The knobs that gained there are tried first.
  std::vector<std::filesystem::path> warm_start;

  /// As BuilderConfig's.
  std::vector<CustomOperator> operators;
};

struct ModelTuningResult {
  /// Both as they were timed again at the end. There is no default if it failed.
  ModelTrial best;
  std::optional<ModelTrial> default_route;
  /// How many times better than the default the best finalist was, with its 95% interval.
  double gain = 1;
  double gain_low = 1;
  double gain_high = 1;
  /// The trials inside the limits that no other beats on every objective.
  std::vector<ModelTrial> front;
  /// In the order they finished.
  std::vector<ModelTrial> trials;
  /// The sites where fp16 overflows.
  std::vector<std::string> overflow_sites;
  std::filesystem::path study;
};

/// Searches the model's routes in worker processes, and saves the best engine. Throws InputError
/// for a bad model or option, and LimitsNotMet if no route is acceptable.
ModelTuningResult tune_model(const ModelTuningOptions& options);

}  // namespace dynotune
