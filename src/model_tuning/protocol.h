#pragma once

#include <cmath>

#include "measure/accuracy.h"
#include "model_tuning/samples.h"
#include "workers/service.h"

// What a search and its workers say to each other.
namespace dynotune::model_tuning {

inline constexpr const char* kModelKind = "model";

/// What stays the same for a whole search.
struct WorkerBrief {
  /// The model's name among WorkerSetup::files.
  std::string model_file;
  std::vector<std::string> output_tensors;
  std::set<std::string> given_defaults;
  /// As onnx::state_to_json gives it.
  Json state;
  /// As onnx::operators_of gives them.
  Json operators;
  std::string timing_cache;
  std::set<std::string> batched_inputs;
  std::vector<ErrorLimit> error_limits;
  /// Gives the outputs for samples that come without a reference.
  std::string reference_route;
  bool measures_energy = false;
  /// A percentile needs many more runs than a median.
  bool measures_tail = false;
  bool include_transfers = false;
  bool tunes_streams = false;
  /// Outcomes carry the outputs, as details["outputs"], to be scored.
  bool returns_outputs = false;
};

WorkerSetup to_setup(const WorkerBrief& brief, const std::vector<Case>& cases);
WorkerBrief brief_of(const WorkerSetup& setup);
std::vector<Case> cases_of(const WorkerSetup& setup);

struct Request {
  enum class Action : std::uint8_t {
    survey,  ///< answers with a Survey; the others with an Outcome
    compile,
    trial,
    time_again,
    check_all_samples,
    save,
  };

  Action action = Action::trial;
  std::string route;
  /// The route's tactics go by their times in the graph. Those that `graph_times` lacks are
  /// measured, and come back as details["graph_times"].
  bool ranks_in_graph = false;
  std::map<std::string, std::map<std::string, double>> graph_times;
  int batch = 0;  ///< 0 leaves the samples as they are
  int streams = 1;
  Json gpu_settings = Json::object();
  bool skips_energy = false;
  /// The best latency so far, or 0.
  double latency_to_beat = 0;
  std::string path;  ///< to save to
  /// As in BuildDeadline. A survey that is optional and too slow answers with null.
  double timing_seconds = INFINITY;
  double build_seconds = INFINITY;
  bool is_optional = false;
};

Message to_message(const Request& request);
Request request_of(const Message& message);

}  // namespace dynotune::model_tuning
