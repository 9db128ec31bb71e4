#include "model_tuning/protocol.h"

namespace dynotune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ElementTolerance, absolute, relative)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorLimit, output, metric, bound, tolerance)

namespace model_tuning {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerBrief, model_file, output_tensors, state, timing_cache,
                                   batched_inputs, error_limits, reference_route, measures_energy,
                                   measures_tail, include_transfers, tunes_streams, returns_outputs,
                                   given_defaults, operators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, action, route, ranks_in_graph, graph_times, batch,
                                   streams, gpu_settings, skips_energy, latency_to_beat, path,
                                   timing_seconds, build_seconds, is_optional)

WorkerSetup to_setup(const WorkerBrief& brief, const std::vector<Case>& cases) {
  WorkerSetup setup{.kind = kModelKind};
  setup.body = {{"brief", brief}, {"cases", pack_cases(cases, setup.payload)}};
  return setup;
}

WorkerBrief brief_of(const WorkerSetup& setup) { return setup.body.at("brief"); }

std::vector<Case> cases_of(const WorkerSetup& setup) {
  return unpack_cases(setup.body.at("cases"), setup.payload);
}

Message to_message(const Request& request) { return {Json(request)}; }

Request request_of(const Message& message) { return message.body; }

}  // namespace model_tuning
}  // namespace dynotune
