#include "base/text.h"
#include "kernel_tuning/formats/header.h"
#include "kernel_tuning/problem/kernel_source.h"
#include "kernel_tuning/problem/metrics.h"
#include "kernel_tuning/problem/search_plan.h"
#include "kernel_tuning/subjects/error_goal.h"
#include "kernel_tuning/workbench.h"

namespace dynotune::kernel_tuning {
namespace {

class KernelProblemFile : public Workbench {
 protected:
  KernelProblemFile() { load("tests/kernel_tuning/data/scale.t1.json"); }

  ProblemFile file() const { return ProblemFile::parse(problem.dump(), "p.json", folder); }
  KernelProblem parsed() const { return KernelProblem(file()); }
  Launch launch() const { return parsed().geometry.launch(parsed().space.scope()); }
};

TEST_F(KernelProblemFile, GeometryInBothDialects) {
  set_values("tile", "[3]");
  kernel().update({{"ProblemSize", {1000, 10}},
                   {"GridDivX", {"block_size_x", "tile"}},
                   {"GlobalSize", {{"X", "4096 // tile"}}},
                   {"LocalSize", {{"X", "block_size_x"}, {"Y", "block_size_y"}}}});
  EXPECT_THAT(launch().grid, ElementsAre(6, 10, 1));
  EXPECT_THAT(launch().block, ElementsAre(64, 1, 1));

  kernel().erase("ProblemSize");
  kernel()["LocalSize"].erase("Y");
  kernel()["Arguments"][1]["Size"] = 1000;
  EXPECT_THAT(launch().grid, ElementsAre(22, 1, 1));
  kernel()["GlobalSizeType"] = "cuda";
  EXPECT_THAT(launch().grid, ElementsAre(1365, 1, 1));
}

TEST_F(KernelProblemFile, ANameInASizeIsTheListOfItsValues) {
  set_values("width", "[3, 9, 5]");
  kernel()["Arguments"][1]["Size"] = "ProblemSize[0] + max(width) - 1";
  EXPECT_EQ(parsed().arguments[1].count(parsed().space.scope()), 1008);
  kernel()["Arguments"][1]["Size"] = "2 * width";
  EXPECT_EQ(parsed().arguments[1].count(parsed().space.scope({{"width", 5}})), 10);
}

TEST_F(KernelProblemFile, MistakesNameTheirPlace) {
  const Json clean = problem;
  const std::vector<std::tuple<std::string, Json, std::string>> cases{
      {"/KernelSpecification/Language", "Vulkan", "$.KernelSpecification.Language: expected one"},
      {"/KernelSpecification/KernelFile", "gone.cl", "KernelFile: no file 'gone.cl'"},
      {"/KernelSpecification/Arguments/1/Type", "flaot", "Arguments[1].Type: unknown type"},
      {"/KernelSpecification/Arguments/0/Size", "1 +", "Arguments[0].Size"},
      {"/KernelSpecification/Arguments/0/Size", 1e30, "Arguments[0].Size"},
      {"/KernelSpecification/ReferenceArguments/0/TargetName", "n", "TargetName: no vector"},
      {"/ConfigurationSpace/TuningParameters/0/Values", "__import__('os')", "[0].Values"},
      {"/ConfigurationSpace/TuningParameters/0/Name", "a b", "is not an identifier"},
      {"/ConfigurationSpace/Conditions/0/Expression", "mood > 1", "Conditions[0].Expression"}};
  for (const auto& [pointer, value, message] : cases) {
    problem = clean;
    problem[Json::json_pointer(pointer)] = value;
    EXPECT_THAT(refusal_of([&] { parsed(); }), HasSubstr(message));
  }
}

TEST_F(KernelProblemFile, SavedByOtherToolsItReadsTheSame) {
  const Json configuration = parsed().space.space().values_of({0, 0, 0, 0});
  const std::string clean = configured_source(parsed(), configuration).text;
  kernel()["Language"] = "opencl";
  kernel()["Arguments"][0].update({{"Size", "1000"}, {"MemoryType", "VECTOR"}, {"FillValue", "1"}});
  set_values("block_size_x", "['64']");
  std::string text = "\xef\xbb\xbf";
  for (const char letter : problem.dump(2))
    text += letter == '\n' ? "\r\n" : std::string(1, letter);
  const KernelProblem saved(ProblemFile::parse(text, "p.json", folder));
  EXPECT_EQ(configured_source(saved, saved.space.space().values_of({0, 0, 0, 0})).text, clean);
  EXPECT_EQ(saved.arguments[0].values(saved.space.scope()).reals(), std::vector(1000, 1.0));
}

TEST(PlainText, ComesFromUtf16InEitherOrder) {
  const auto saved = [](std::u16string_view text, bool big_endian) {
    std::string bytes(reinterpret_cast<const char*>(text.data()), 2 * text.size());
    for (size_t at = 0; big_endian && at < bytes.size(); at += 2)
      std::swap(bytes[at], bytes[at + 1]);
    return bytes;
  };
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(plain_text(saved(u"\ufeffé€😀\r\nx", big_endian)), "é€😀\nx");
    // Half a pair in a comment, and a line end that a shell appended.
    EXPECT_EQ(plain_text(saved(u"\ufeff// \xd800\nx", big_endian) + "\n"), "// \nx");
  }
}

TEST_F(KernelProblemFile, FlagsOverrideTheFilesBudgetAndGoal) {
  set_values("mode", "range(40)");
  problem["Budget"] = {{{"Type", "ConfigurationFraction"}, {"BudgetValue", "0.25"}},
                       {{"Type", "TuningDuration"}, {"BudgetValue", 9}}};
  problem["Search"] = {{"Name", "genetic_algorithm"}};
  problem["Dynotune"] = {{"Maximize", "rate"}, {"MaxError", "rel_l2=0.1"}, {"Limits", "time<2"}};
  TuningSettings settings{.problem = file()};
  const SearchOptions planned = planned_search(settings, parsed().space.space());
  EXPECT_EQ(std::tie(planned.max_trials, planned.budget_seconds, planned.strategy),
            std::tuple(10, 9, "genetic"));

  settings.budget_seconds = 60;
  settings.max_errors = {"rel_l2=0.5"};
  EXPECT_GT(planned_search(settings, parsed().space.space()).max_trials, 40);
  EXPECT_EQ(planned_goal(settings).text(),
            (Goal{{{"rate", true}}, {Limit::parse("error<=0.5"), Limit::parse("time<2")}}.text()));
}

TEST_F(KernelProblemFile, MixedPrecisionIsLimitedUnlessTheUserDecides) {
  set_values("real", "['half', 'float']");
  kernel().erase("ReferenceArguments");
  kernel()["Arguments"][1]["AccessType"] = "ReadWrite";
  const auto limits_after = [&](Goal goal) {
    complete_error_limits(parsed(), goal);
    std::vector<std::string> texts;
    for (const Limit& limit : goal.limits) texts.push_back(limit.text());
    return texts;
  };
  EXPECT_THAT(limits_after({{{"time"}}}), ElementsAre("error<=0.01"));
  EXPECT_THAT(limits_after({{{"time"}, {"error"}}}), ElementsAre());
  EXPECT_THAT(limits_after({{{"time"}}, {Limit::parse("error<=1"), Limit::parse("x:rel_l2<=2")}}),
              ElementsAre("y:rel_l2<=1", "x:rel_l2<=2"));
}

TEST(KernelMetrics, BuildOnEachOtherInAnyOrder) {
  const Json none;
  const Metrics metrics(Field(none, ""),
                        {"a/s=work / time", "work=n * 2", "b=work / energy", "c=1 / 0"});
  Measurements values{{"time", 4}};
  metrics.add_to(values, {{"n", 10}});
  EXPECT_EQ(values, (Measurements{{"time", 4}, {"work", 20}, {"a/s", 5}}));
  EXPECT_THAT(metrics.needed_by({{{"b"}}}), ElementsAre("b", "energy", "n", "work"));
  EXPECT_THAT(refusal_of([&] { metrics.require_names({{"time", 1}, {"energy", 1}}); }),
              HasSubstr("'n'"));
  EXPECT_THAT(
      refusal_of([&] { Metrics(Field(none, ""), {"a=b", "b=a"}).require_names(Json::object()); }),
      HasSubstr("circle"));
}

TEST(KernelHeader, TextStaysInsideItsDefinition) {
  EXPECT_EQ(macro_body("float4"), "float4");
  EXPECT_EQ(macro_body("1\n#include <x>"), R"("1\n#include <x>")");
  EXPECT_EQ(macro_body("a\\"), R"("a\\")");
  EXPECT_EQ(macro_body(2.0), "2.0");
}

}  // namespace
}  // namespace dynotune::kernel_tuning
