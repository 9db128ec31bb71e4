// A graph that is cut open around kernels must give what it gives with their references inlined.
#include "custom/stand_in.h"
#include "engine/calibration.h"
#include "engine/sequences.h"

namespace dynotune::test {
namespace {

using onnx::test::attribute;
using testing::Contains;
using testing::HasSubstr;

Tensor waves(const Shape& shape, double step) {
  Tensor tensor(DType::f32, shape);
  for (std::int64_t at = 0; at < tensor.count(); ++at) tensor.set_real(at, std::sin(step * at) / 2);
  return tensor;
}

/// Runs `steps` in order, and returns the runtime that has the kernels.
std::shared_ptr<Runtime> expect_same_results(const std::shared_ptr<const onnx::Model>& model,
                                             const std::vector<TensorMap>& steps,
                                             const SampleSources& sources = {}) {
  const auto build = [&](const std::shared_ptr<Backend>& backend) {
    const auto compiler = std::make_shared<Compiler>(model, backend, CompilerOptions{{}, 0, true});
    return std::make_shared<Runtime>(compiler,
                                     build_for_samples(*compiler, gather_samples(*model, sources),
                                                       Route::parse("-build:effort=0")));
  };
  auto runtime = build(std::make_shared<StandInBackend>());
  Session cut(runtime);
  Session inlined(build(open_device("cpu")));
  for (const TensorMap& inputs : steps) {
    const TensorMap results = cut.run(inputs);
    for (const auto& [name, wanted] : inlined.run(inputs)) {
      EXPECT_EQ(results.at(name).shape(), wanted.shape()) << name;
      EXPECT_THAT(results.at(name).reals(),
                  testing::Pointwise(testing::DoubleNear(1e-5), wanted.reals()))
          << name;
    }
  }
  return runtime;
}

const Plan& first_plan(const Runtime& runtime) { return *runtime.image().plans[0].plan; }

std::set<std::string> kernel_sites(const Runtime& runtime) {
  std::set<std::string> sites;
  for (const Step& step : first_plan(runtime).steps) {
    if (step.tactic == "custom:right") sites.insert(step.site);
  }
  return sites;
}

TEST(CustomCuts, AConcatenationWaitsForThePartsThatFollowAKernel) {
  const Writer writer = Writer()
                            .input("x", {"24", "24"})
                            .weight("w", waves({24, 24}, 0.7))
                            .node("MatMul", {"x", "w"}, {"h"})
                            .node("Mine", {"h", "x"}, {"first", ""})
                            .node("MatMul", {"first", "w"}, {"late"})
                            .node("Concat", {"h", "late"}, {"both"}, attribute("axis", 0))
                            .node("MatMul", {"both", "w"}, {"y"})
                            .output("y");
  const auto runtime = expect_same_results(model_with(writer), {{{"x", waves({24, 24}, 0.3)}}});
  EXPECT_EQ(first_plan(*runtime).aliases.size(), 3);
}

TEST(CustomCuts, KernelsChainWithProductsViewsAndEachOther) {
  const Writer writer = Writer()
                            .input("x", {"24", "24"})
                            .weight("w", waves({24, 24}, 0.7))
                            .node("MatMul", {"x", "w"}, {"h"})
                            .node("Transpose", {"w"}, {"turned"})
                            .node("Mine", {"h", "turned"}, {"first", "sum"})
                            .node("Mine", {"first", "first"}, {"second", ""})
                            .node("Transpose", {"sum"}, {"view"})
                            .node("Mine", {"view", "w"}, {"third"})
                            .node("MatMul", {"second", "third"}, {"product"})
                            .node("Add", {"product", "h"}, {"y"})
                            .output("y")
                            .output("first")
                            .output("h");
  const auto runtime = expect_same_results(model_with(writer), {{{"x", waves({24, 24}, 0.3)}}});
  EXPECT_THAT(kernel_sites(*runtime), testing::ElementsAre("first", "second", "third"));
  // The weight is turned once, at load.
  for (const Step& step : first_plan(*runtime).steps)
    EXPECT_THAT(step.origins, testing::Not(Contains("turned")));
}

TEST(CustomCuts, AReferenceKeepsWeightsOfItsOwn) {
  const CustomOperator custom = my_operator(Writer()
                                                .weight("own", waves({64, 64}, 0.9))
                                                .node("MatMul", {"a", "own"}, {"p"})
                                                .node("Softmax", {"b"}, {"q"}));
  const Writer writer =
      Writer().input("x", {"3", "64"}).node("Mine", {"x", "x"}, {"y", "s"}).output("y").output("s");
  const auto runtime =
      expect_same_results(model_with(writer, custom), {{{"x", waves({3, 64}, 0.3)}}});
  EXPECT_THAT(kernel_sites(*runtime), testing::ElementsAre("y"));
}

TEST(CustomCuts, AKernelReadsAStateAndMakesItsNextValue) {
  const Writer writer = Writer()
                            .input("x", {"2", "8"})
                            .input("past", {"2", "8"})
                            .node("Mine", {"past", "x"}, {"y", "present"})
                            .output("present")
                            .output("y");
  SampleSources sources;
  const auto model = with_state(model_with(writer), {"past=present"}, sources);
  const TensorMap step{{"x", waves({2, 8}, 0.3)}};
  EXPECT_THAT(kernel_sites(*expect_same_results(model, {step, step, step})),
              testing::ElementsAre("y"));
}

TEST(CustomCuts, AnOutputKeepsItsLength) {
  const Writer writer = Writer()
                            .input("x", {"40", "80"})
                            .node("Mine", {"x", "x"}, {"y"})
                            .node("Relu", {"x"}, {"positive"})
                            .node("Mul", {"y", "positive"}, {"kept"})
                            .node("NonZero", {"kept"}, {"places"})
                            .output("places");
  const auto runtime = expect_same_results(model_with(writer), {{{"x", waves({40, 80}, 0.3)}}});
  EXPECT_THAT(kernel_sites(*runtime), testing::ElementsAre("y"));
}

Writer rows_model() {
  return Writer()
      .input("x", {"rows", "8"})
      .node("Mine", {"x", "x"}, {"y", "s"})
      .node("Softmax", {"y"}, {"down"}, attribute("axis", std::int64_t{0}))
      .output("down")
      .output("s");
}

std::vector<TensorMap> some_rows() {
  return {{{"x", waves({16, 8}, 0.2)}}, {{"x", waves({3, 8}, 0.3)}}, {{"x", waves({11, 8}, 0.4)}}};
}

TEST(CustomCuts, IndependentRowsTakeARange) {
  const auto runtime = expect_same_results(model_with(rows_model()), some_rows(),
                                           {.ranges = {{"rows", {1, 16}}}, .strict_ranges = true});
  EXPECT_EQ(runtime->compilations(), 0);
  EXPECT_THAT(kernel_sites(*runtime), testing::ElementsAre("y"));
}

TEST(CustomCuts, WorkAlongARangeFallsBackToExactPlans) {
  const auto model =
      model_with(rows_model(),
                 my_operator(Writer()
                                 .node("Softmax", {"a"}, {"p"}, attribute("axis", std::int64_t{0}))
                                 .node("Neg", {"b"}, {"q"})));
  const auto runtime = expect_same_results(model, some_rows(), {.ranges = {{"rows", {1, 16}}}});
  EXPECT_GT(runtime->compilations(), 0);
  EXPECT_THAT(kernel_sites(*runtime), testing::ElementsAre("y"));
  EXPECT_THAT(onnx::test::refusal_of([&] {
                gather_samples(*model, {.ranges = {{"rows", {1, 16}}}, .strict_ranges = true});
              }),
              HasSubstr("node 'y' (Mine): its kernel cannot work along an axis that has a range"));
}

}  // namespace
}  // namespace dynotune::test
