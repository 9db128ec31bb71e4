#include "custom/stand_in.h"
#include "dynotune/engine.h"

namespace dynotune::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kCheckedCount = std::int64_t{300} * 200;

/// Stores 3 at one place of the region's `buffer`.
std::function<void(Emitter&)> stray_store(int buffer, std::int64_t address) {
  return [=](Emitter& emitter) {
    emitter.loop({.domain = {1}, .buffer = buffer, .address = address, .value = 3.0});
  };
}

Writer one_node() {
  return Writer()
      .input("x", {"300", "200"})
      .input("z", {"300", "200"})
      .node("Mine", {"x", "z"}, {"y", "s"})
      .output("y")
      .output("s");
}

class CustomChecks : public testing::Test {
 protected:
  std::shared_ptr<const Plan> plan(const std::string& route = "", Timing timing = Timing::measure) {
    Compiler compiler(model_with(one_node()), backend_, {folder_ / "timings.json", 0, true});
    return compiler
        .compile({.shapes = {{"x", {300, 200}}, {"z", {300, 200}}}}, Route::parse(route), timing)
        .plan;
  }

  std::string verdict_on(const std::function<void(Emitter&)>& slip) {
    backend_->kernels = {{fmt::format("custom:{}", ++verdicts_), slip}};
    const auto made = plan();
    EXPECT_THAT(tactics_of(*made), ElementsAre("reference"));
    return made->remarks.at(0);
  }

  std::shared_ptr<StandInBackend> backend_ = std::make_shared<StandInBackend>();

 private:
  TemporaryFolder folder_;
  int verdicts_ = 0;
};

TEST_F(CustomChecks, AKernelBetweenPortsNeedsNoCopies) {
  EXPECT_THAT(tactics_of(*plan()), ElementsAre("custom:right"));
}

TEST_F(CustomChecks, NameWhatIsWrong) {
  EXPECT_THAT(verdict_on(stray_store(3, 12345)),
              HasSubstr("output 'q' is wrong in 1 of 60000 elements: number 12345 is 3,"));
  EXPECT_THAT(verdict_on(stray_store(1, 7)), HasSubstr("it changes input 'b'"));
  const auto overrun = [](Emitter& emitter) {
    const ir::Expr at = ir::variable(0, kCheckedCount + 1);
    emitter.loop(
        {.domain = {kCheckedCount + 1},
         .buffer = 2,
         .address = at,
         .value = ir::unary(ir::Op::exp, ir::load(0, DType::f32, {ir::floor_div(at, 2)}))});
  };
  EXPECT_THAT(verdict_on(overrun), HasSubstr("it writes outside output 'p'"));
  EXPECT_THAT(verdict_on([](Emitter&) { fail("no semicolon"); }), HasSubstr("no semicolon"));
}

TEST_F(CustomChecks, AWrongConfigurationIsNeverChosen) {
  int number = 0;
  for (const char* route :
       {"-build:effort=0", "", "-tactic@y=NAME", "-tactic=NAME", "-custom:kernel=trusted"}) {
    for (const Timing timing : {Timing::cached, Timing::measure}) {
      // A new name each time, so that no verdict is known yet.
      const std::string wrong = fmt::format("custom:{}:a", ++number);
      const std::string right = fmt::format("custom:{}:b", number);
      backend_->kernels = {{wrong, stray_store(2, kCheckedCount - 1)}, {right, nullptr}};
      std::string text = route;
      if (text.ends_with("NAME")) text.replace(text.size() - 4, 4, wrong);
      const auto made = plan(text, timing);
      EXPECT_THAT(tactics_of(*made), ElementsAre(right)) << text;
      EXPECT_THAT(made->remarks, Contains(HasSubstr("1 of its 2 configurations failed")));
    }
  }
}

TEST_F(CustomChecks, TheRoutePicksAmongRightOnes) {
  backend_->kernels = {{"custom:N=1", nullptr}, {"custom:N=2", nullptr}};
  EXPECT_THAT(tactics_of(*plan("-build:effort=0 -tactic@y=custom:N=2")), ElementsAre("custom:N=2"));
  EXPECT_THAT(tactics_of(*plan("-tactic@y=custom:N=1")), ElementsAre("custom:N=1"));
  EXPECT_THAT(tactics_of(*plan("-custom:kernel@y=off")),
              testing::Not(Contains(testing::StartsWith("custom"))));
}

TEST(CustomOperatorApi, AnEngineNeedsTheDescriptionOnlyToBeBuilt) {
  const TemporaryFolder folder;
  write_file(folder / "model.onnx", one_node().bytes());
  BuilderConfig config;
  config.device = "cpu";
  EXPECT_THAT(onnx::test::refusal_of([&] { Engine::build(folder / "model.onnx", config); }),
              HasSubstr("--operator FILE"));
  config.operators = {my_operator()};
  Engine::build(folder / "model.onnx", config).save(folder / "model.engine");

  Engine engine = Engine::load(folder / "model.engine");
  engine.refit(folder / "model.onnx");
  Context context(engine);
  const std::vector<float> x(kCheckedCount, 0.5F);
  std::vector<float> y(kCheckedCount);
  std::vector<float> sum(kCheckedCount);
  context.set_input("x", x.data());
  context.set_input("z", x.data());
  context.set_output("y", y.data());
  context.set_output("s", sum.data());
  context.enqueue();
  EXPECT_NEAR(y.back(), std::tanh(0.5) / 2, 1e-6);
  EXPECT_EQ(sum.back(), 1);
}

}  // namespace
}  // namespace dynotune::test
