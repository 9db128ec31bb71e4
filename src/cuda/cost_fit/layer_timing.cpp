// Times tilings of the sample layers, as a build times its tactics.
#include <algorithm>

#include "base/cancellation.h"
#include "base/card_lock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "cuda/cost_fit/sample_layers.h"
#include "plan/candidates.h"
#include "plan/tactic_bench.h"

namespace dynotune::cuda {
namespace {

std::map<std::string, double> time_layer(const SampleLayer& layer, std::vector<Tactic> tactics,
                                         const Route& conditions, Backend& backend,
                                         TacticBench& bench) {
  Choices choices(conditions);
  tactics.push_back(backend.tactics(layer.region, choices).back());
  const RegionClass group{.region = &layer.region};
  std::vector<BuiltTactic> built;
  built.reserve(tactics.size());
  for (const Tactic& tactic : tactics) built.push_back({&group, &tactic});
  CodeCache cache(backend);
  const auto code = build_candidates(built, backend, choices, cache);
  if (!built.back().failure.empty())
    fail("{} cannot be built: {}", layer.name, built.back().failure);

  const ThreadsTurn turn(backend.device().uuid);
  bench.set_region(layer.region);
  const std::vector<double> expected = bench.run(built.back().fragment, code);
  built.pop_back();
  std::map<std::string, double> timings;
  for (BuiltTactic& each : built) {
    const std::string& name = each.tactic->name;
    if (each.failure.empty())
      each.failure = bench.disagreement(bench.run(each.fragment, code), expected);
    if (!each.failure.empty()) {
      log_warning("{} is left out for {}: {:.500}", name, layer.name, each.failure);
      continue;
    }
    timings[name] = 1e3 * bench.time(INFINITY);
    log_debug("{}, {}: {:.2f} us", layer.name, name, timings[name]);
  }
  return timings;
}

}  // namespace

std::vector<Tactic> tilings_to_time(std::vector<EstimatedTactic> candidates, size_t count) {
  constexpr double kSlowestRatio = 1.8;
  std::vector<Tactic> tactics;
  if (candidates.empty()) return tactics;
  std::ranges::stable_sort(candidates, {}, &EstimatedTactic::microseconds);
  const double limit = kSlowestRatio * candidates[0].microseconds;
  // The best of every kernel, however slow it looks, or its constants could never be corrected.
  const auto kernel_of = [](const Tactic& tactic) {
    return tactic.name.substr(0, tactic.name.find(':'));
  };
  std::vector<Tactic> rest;
  for (EstimatedTactic& each : candidates) {
    const bool is_first = std::ranges::count(tactics, kernel_of(each.tactic), kernel_of) == 0;
    if (tactics.size() < (is_first ? count : count / 2)) {
      tactics.push_back(std::move(each.tactic));
    } else if (each.microseconds <= limit) {
      rest.push_back(std::move(each.tactic));
    }
  }
  const size_t more = std::min(count - tactics.size(), rest.size());
  for (size_t k = 0; k < more; ++k) tactics.push_back(std::move(rest[k * rest.size() / more]));
  return tactics;
}

LayerTimings time_sample_layers(Backend& backend, const GpuInfo& gpu, size_t tilings,
                                double seconds) {
  Route conditions = Route::parse("-library:cublaslt=off -library:cudnn=off");
  if (gpu.own_capability > 0) conditions.set({"gpu:as"}, gpu.profile());
  const Stopwatch watch;
  TacticBench bench(backend, conditions);
  LayerTimings timings;
  for (const SampleLayer& layer : sample_layers(gpu)) {
    throw_if_cancelled();
    if (watch.seconds() > seconds) break;
    const auto& timed = timings[layer.name] = time_layer(
        layer, tilings_to_time(layer.candidates(gpu), tilings), conditions, backend, bench);
    log_info("{:.0f} s: timed {} tilings of {}", watch.seconds(), timed.size(), layer.name);
  }
  return timings;
}

}  // namespace dynotune::cuda
