// Networks whose data need not be moved: they give the evaluator's results with few or no steps
// that only copy.
#include "engine/devices.h"
#include "engine_properties/moving_models.h"
#include "engine_properties/plan_checks.h"
#include "engine_properties/support.h"
#include "onnx/samples.h"

namespace dynotune::properties {
namespace {

std::shared_ptr<const Plan> hopper_plan(const Mover& mover, const std::string& route) {
  const TemporaryFolder folder;
  Compiler compiler(mover.builder.model(), open_device("offline:sm_90"),
                    {.timing_cache = folder / "timings.json", .verifies = true});
  return compiler
      .compile(onnx::binding_of(*compiler.model(), mover.inputs),
               Route::parse("-precision=fp16 " + route), Timing::cached)
      .plan;
}

class Moves : public OnDevice {};
RUN_ON_CPU_AND_GPU(Moves);

TEST_P(Moves, AgreeWithTheEvaluator) {
  for (const Move& move : all_moves()) {
    const Mover mover = move.model();
    const Tensor wanted = evaluated(*mover.builder.model(), mover.inputs).at("y");
    std::vector<std::string> routes{"-precision=fp32", "-precision=fp16"};
    if (on_gpu()) {
      for (const char* family : {"wgmma", "mma", "direct", "cudnn", "cublaslt"})
        routes.push_back(std::string("-precision=fp16 -tactic=") + family);
    }
    for (const std::string& route : routes) {
      const Tensor got = run(mover.builder, mover.inputs, route + " -build:effort=0 " + move.route);
      EXPECT_LE(relative_error(got, wanted), route == routes[0] ? 2e-5 : 4e-3)
          << move.name << " " << route;
    }
  }
}

TEST(MovesOffline, HopperKernelsReadAndWriteInPlace) {
  for (const Move& move : all_moves()) {
    SCOPED_TRACE(move.name);
    const auto plan = hopper_plan(move.model(), "-tactic=wgmma " + move.route);
    EXPECT_EQ(hazard_in(*plan), "");
    std::set<std::string> products;
    int maps = 0;
    for (const Step& step : plan->steps) {
      const bool is_product = step.summary.find(" by ") != std::string::npos;
      if (is_product) {
        EXPECT_THAT(step.tactic, testing::StartsWith("wgmma"));
      }
      maps += is_product ? !products.insert(step.site).second : step.summary.starts_with("map");
    }
    // The first product's input is the caller's, in fp32.
    EXPECT_EQ(maps - 1, move.maps);
  }
}

TEST(MovesOffline, TheWritersOfAConcatenationDoNotWaitForEachOther) {
  const auto plan = hopper_plan(all_moves()[0].model(), "-tactic=direct");
  ASSERT_EQ(plan->steps.size(), 5);
  for (const int branch : {1, 2, 3})
    EXPECT_THAT(plan->steps[branch].after, testing::ElementsAre(0));
  EXPECT_THAT(plan->steps[4].after, testing::UnorderedElementsAre(1, 2, 3));
}

TEST(MovesOffline, LayersThatDifferOnlyInTheirPlaceShareAKernel) {
  Mover m;
  std::vector<Wide> parts{m.image(16)};
  for (int count = 0; count < 4; ++count) parts.push_back(m.conv(parts.back(), 16, 3));
  m.builder.output("y", m.conv(m.join(parts), 16, 1).name);
  const auto plan = hopper_plan(m, "-tactic=direct");
  ASSERT_EQ(plan->steps.size(), 6);
  for (const int layer : {2, 3, 4}) EXPECT_EQ(plan->steps[layer].code, plan->steps[1].code);
}

}  // namespace
}  // namespace dynotune::properties
