#include "base/error.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine_properties/plan_checks.h"
#include "engine_properties/random_model.h"
#include "engine_properties/support.h"
#include "onnx/samples.h"

namespace dynotune::properties {
namespace {

/// `route`, without `gpu:as` if that names a card which the back end's own cannot act as.
Route within_reach(const Backend& backend, Route route) {
  try {
    backend.target(route);
  } catch (const InputError&) {
    route.set({"gpu:as"}, "own");
  }
  return route;
}

/// Sets about a third of the knobs, of those that change numerics only if `may_round`.
Route random_route(const Backend& backend, bool may_round, std::mt19937& random) {
  Route route;
  for (const Knob* knob : all_knobs()) {
    // Each knob has a stream of its own, so that a new knob leaves the others' values alone.
    std::seed_seq name(knob->name.begin(), knob->name.end());
    std::mt19937 own(std::mt19937(name)() ^ std::mt19937(random)());
    if (knob->is_open() || knob->name == "precision" || (knob->changes_numerics && !may_round))
      continue;
    if (own() % 3 == 0) route.set({knob->name}, pick(knob->values, own));
  }
  if (may_round) {
    std::vector<Precision> precisions = backend.target({}).precisions;
    std::erase_if(precisions, is_quantized);
    route.set({"precision"}, std::string(name_of(pick(precisions, random))));
  }
  // With no timing, a seed gives the same plan every time.
  route.set({"build:effort"}, backend.device().kind == "cpu" ? "0" : "3");
  return within_reach(backend, route);
}

/// `route` with a random value for about half of the sites' decisions.
Route with_random_sites(Route route, const Decisions& decisions, bool may_round,
                        std::mt19937& random) {
  for (const auto& [key, decision] : decisions) {
    if (key.site.empty() || (knob_named(key.knob).changes_numerics && !may_round)) continue;
    const std::string& value = pick(decision.values, random);
    if (random() % 2 == 0 && value != "fp8" && !value.starts_with("int")) route.set(key, value);
  }
  return route;
}

/// The planner falls back from a tactic that does not build. Only cuDNN and cuBLASLt may decline.
void expect_own_tactics_built(const Plan& plan) {
  for (const std::string& remark : plan.remarks) {
    if (remark.starts_with("tactic cudnn") || remark.starts_with("tactic cublaslt")) continue;
    EXPECT_THAT(remark, testing::Not(testing::HasSubstr("cannot be built")));
  }
}

using PlanCheck =
    std::function<void(const std::shared_ptr<Compiler>&, const EngineImage&, double tolerance)>;

/// Plans `made` under a random route, then under random choices for its sites too.
void check_random_routes(const RandomModel& made, const std::shared_ptr<Backend>& backend,
                         unsigned seed, const PlanCheck& check) {
  std::mt19937 random(seed);
  const TemporaryFolder folder;
  const auto compiler = std::make_shared<Compiler>(
      made.builder.model(), backend,
      CompilerOptions{.timing_cache = folder / "timings.json", .verifies = true});
  const onnx::Binding binding = onnx::binding_of(*compiler->model(), made.inputs);
  const bool may_round = seed % 2 == 1;
  Route route = random_route(*backend, may_round, random);
  for (int round = 0; round < 2; ++round) {
    SCOPED_TRACE(fmt::format("seed {}, route {}\n{}", seed, route.text(), made.builder.listing()));
    try {
      const CompiledShape compiled = compiler->compile(binding, route, Timing::cached);
      EXPECT_EQ(hazard_in(*compiled.plan), "");
      expect_own_tactics_built(*compiled.plan);
      check(compiler, compiler->image_of(route, {compiled}), may_round ? 4e-2 : 3e-5);
      route = with_random_sites(route, compiled.decisions, may_round, random);
    } catch (const Error& error) {
      FAIL() << error.what();
    }
  }
}

class RandomGraphs : public OnDevice {};
RUN_ON_CPU_AND_GPU(RandomGraphs);

TEST_P(RandomGraphs, AgreeWithTheEvaluatorUnderRandomRoutesFreshAndLoaded) {
  for (const unsigned seed : seeds(30)) {
    const RandomModel made = random_model(seed);
    const TensorMap wanted = evaluated(*made.builder.model(), made.inputs);
    const auto check = [&](const std::shared_ptr<Compiler>& compiler, const EngineImage& image,
                           double tolerance) {
      const std::string file = bytes_of(image);
      const EngineImage parsed = parse_engine(SharedBytes::from(file), "random");
      EXPECT_TRUE(bytes_of(parsed) == file);
      const TensorMap fresh = Session(std::make_shared<Runtime>(compiler, image)).run(made.inputs);
      const TensorMap loaded = Session(Runtime::load(parsed, "random")).run(made.inputs);
      for (const auto& [name, tensor] : wanted) {
        EXPECT_LE(relative_error(fresh.at(name), tensor, 0.2), tolerance) << name;
        EXPECT_TRUE(loaded.at(name).bytes() == fresh.at(name).bytes()) << name;
      }
    };
    check_random_routes(made, open_device(GetParam()), seed, check);
  }
}

TEST(RandomGraphsOffline, EveryCudaKernelCompiles) {
  size_t kernels = 0;
  for (const unsigned seed : seeds(6)) {
    const auto count = [&](const std::shared_ptr<Compiler>&, const EngineImage& image, double) {
      kernels += image.plans[0].plan->code.size();
    };
    check_random_routes(random_model(seed),
                        open_device(seed % 3 == 2 ? "offline:sm_80" : "offline:sm_90"), seed,
                        count);
  }
  EXPECT_GT(kernels, 0);
}

}  // namespace
}  // namespace dynotune::properties
