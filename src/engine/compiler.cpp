#include "engine/compiler.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "device/nvtx.h"

namespace dynotune {
namespace {

constexpr size_t kSpareGraphs = 4;

Route with_tactics_pinned(const Route& route, const Decisions& decisions) {
  Route resolved = route;
  for (const auto& [key, decision] : decisions) {
    if (key.knob == "tactic" && !key.site.empty()) resolved.set(key, decision.chosen);
  }
  return resolved;
}

/// A range has many plans, so they share out a number of candidates that takes about a minute.
size_t most_timed_in_range(const Route& route, size_t plans) {
  constexpr size_t kMostTimedInAll = 1600;
  Choices choices(route);
  return build_effort(choices) > 3 ? SIZE_MAX : kMostTimedInAll / plans;
}

}  // namespace

Compiler::Compiler(std::shared_ptr<const onnx::Model> model, std::shared_ptr<Backend> backend,
                   const CompilerOptions& options)
    : model_(std::move(model)),
      backend_(std::move(backend)),
      verifies_(options.verifies),
      graphs_(kSpareGraphs),
      code_(*backend_),
      timings_(*backend_, options.timing_cache),
      constants_(*backend_, model_->weights(), options.spare_constant_bytes) {}

std::shared_ptr<ir::Graph> Compiler::graph_for(const onnx::Binding& binding) {
  const std::string key = key_of(binding);
  const auto found = graphs_.find(key);
  return found ? found : graphs_.insert(key, std::make_shared<ir::Graph>(model_->lower(binding)));
}

Program Compiler::lower(const onnx::Binding& binding, Choices& choices,
                        std::span<const Pass> passes) {
  const std::shared_ptr<ir::Graph> graph = graph_for(binding);
  if (graph->extents.size() != binding.ranges.size())
    fail<InputError>("this model takes no ranges");
  return lower_to_regions(*graph, backend_->target(choices.route()), choices, calibration_,
                          verifies_ ? PassObserver(&PassResult::verify) : nullptr, passes);
}

CompiledShape Compiler::compile(const onnx::Binding& binding, const Route& route, Timing timing,
                                std::span<const Pass> passes) {
  const NvtxRange range("dynotune: compile");
  const Stopwatch watch;
  Choices choices(route);
  const Program program = lower(binding, choices, passes);
  const double lowering = watch.seconds();
  auto plan =
      std::make_shared<const Plan>(make_plan(program, *backend_, choices, code_, timings_,
                                             backend_->device().can_run ? timing : Timing::cached));
  log_debug("{}: {} steps; passes took {:.2f} s and planning {:.2f} s", describe(binding),
            plan->steps.size(), lowering, watch.seconds() - lowering);
  return {
      {binding, with_tactics_pinned(route, choices.decisions()), std::move(plan), digest(program)},
      choices.decisions()};
}

void Compiler::require_known_sites(const onnx::Binding& binding, const Route& route) {
  const std::shared_ptr<ir::Graph> graph = graph_for(binding);
  std::set<std::string> sites{"unnamed"};
  std::vector<std::string> examples;
  for (int number = 0; number < graph->size(); ++number) {
    const ir::Node& node = (*graph)[static_cast<ir::Value>(number)];
    for (const std::string& origin : node.origins) {
      if (sites.insert(site_name(origin)).second && node.is_heavy() && examples.size() < 5)
        examples.push_back(site_name(origin));
    }
  }
  for (const auto& [key, value] : route.settings()) {
    // A node that becomes several regions numbers them: name, name#2.
    if (key.site.empty() || sites.contains(key.site) ||
        sites.contains(key.site.substr(0, key.site.rfind('#'))))
      continue;
    fail<InputError>("the model has no site '{}'; `dynotune knobs MODEL` lists them{}{}", key.site,
                     examples.empty() ? "" : ", such as ", fmt::join(examples, ", "));
  }
}

std::vector<CompiledShape> Compiler::compile_all(const std::vector<onnx::Binding>& bindings,
                                                 const Route& route) {
  ensure(!bindings.empty(), "a shape to build for");
  require_known_sites(bindings[0], route);
  return compile_more(bindings, route);
}

std::vector<CompiledShape> Compiler::compile_more(const std::vector<onnx::Binding>& bindings,
                                                  const Route& route, size_t earlier) {
  std::vector<onnx::Binding> distinct;
  std::set<std::string> seen;
  std::ranges::copy_if(bindings, std::back_inserter(distinct),
                       [&](const onnx::Binding& each) { return seen.insert(key_of(each)).second; });
  // One plan compiles while another is timed, unless both need the same cores or a budget is kept.
  constexpr size_t kPlansInFlight = 3;
  const bool overlaps = backend_->device().kind != "cpu" && !std::isfinite(deadline().seconds) &&
                        !std::isfinite(deadline().timing_seconds);
  std::vector<CompiledShape> plans(distinct.size());
  parallel_for(
      distinct.size(),
      [&](size_t k) {
        const bool is_range = !distinct[k].ranges.empty();
        const size_t most =
            is_range ? most_timed_in_range(route, earlier + distinct.size()) : SIZE_MAX;
        plans[k] = compile(distinct[k], route, {Timing::measure, most});
      },
      overlaps ? kPlansInFlight : 1);
  return plans;
}

EngineImage Compiler::build(const std::vector<onnx::Binding>& bindings, const Route& route) {
  const std::vector<CompiledShape> plans = compile_all(bindings, route);
  return image_of(route, {plans.begin(), plans.end()});
}

EngineImage Compiler::image_of(const Route& route, std::vector<ShapePlan> plans) const {
  const DeviceInfo& device = backend_->device();
  EngineImage image{
      {route, device.kind, device.model, device.profile, device.versions, {}, std::move(plans)},
      model_,
      calibration_};
  for (const ShapePlan& each : image.plans) {
    for (const auto* steps : {&each.plan->setup, &each.plan->steps}) {
      for (const Step& step : *steps) {
        if (!image.library_versions.contains(step.kind))
          image.library_versions[step.kind] = backend_->library_version(step.kind);
      }
    }
  }
  return image;
}

}  // namespace dynotune
