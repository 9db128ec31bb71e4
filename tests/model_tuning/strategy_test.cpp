#include <gmock/gmock.h>

#include "model_tuning/simulation.h"
#include "model_tuning/strategy/precision_ladder.h"

namespace dynotune::model_tuning {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

/// The simulated model's latency in fp16.
constexpr double kHalfLatency = 1.2;

Goal within(double bound) { return {{{"latency"}}, {{.name = "error", .bound = bound}}}; }

Trial best_of(SimulatedModel& model, double bound, size_t trials) {
  Study study({}, model.problem(), within(bound));
  model.search(study, trials, bound);
  return require_winner(study.trials(), study.goal(), study.problem().space);
}

std::vector<std::string> sites_in(const Trial& trial, const std::string& precision) {
  std::vector<std::string> sites;
  for (const auto& [site, value] : trial.details["precision_by_site"].items()) {
    if (value == precision) sites.push_back(site);
  }
  return sites;
}

TEST(GuidedSearch, GoesFromFp16ToTheChangesThatPromiseMost) {
  SimulatedModel model;
  model.effects = {{"-tactic:alike@0.3=3rd", 0.95},
                   {"-tactic:alike@0.2=2nd", 0.97},
                   {"-tactic:alike@0.0=2nd", 1.01},
                   {"-schedule:simulated=on", 0.9}};
  Study study({}, model.problem(), within(3e-3));
  model.search(study, 11, 3e-3);
  EXPECT_EQ(study.trials()[1].details["route"], "-precision=fp16");
  EXPECT_EQ(study.problem().space.describe(study.trials()[3].point),
            "precision=fp16 schedule:simulated=on search:tactic_ranking=in_graph");
  EXPECT_EQ(study.trials()[4].details["route"],
            "-precision=fp16 -schedule:simulated=on -tactic:alike@0.3=2nd");
  EXPECT_EQ(best_trials(study.trials(), study.goal(), 1)[0].details["route"],
            "-precision=fp16 -schedule:simulated=on -tactic:alike@0.2=2nd -tactic:alike@0.3=3rd");
}

TEST(GuidedSearch, ChangesTheStructureOfAlikeSitesByTheirTimeAndBeforeHints) {
  SimulatedModel model;
  model.offer("fuse:prologue");
  model.offer("gemm:unroll");
  model.effects = {{"-fuse:prologue@7.2=off", 0.9}};
  Study study({}, model.problem(), within(3e-3));
  model.search(study, 30, 3e-3);
  const auto first_with = [&](const std::string& setting) {
    return std::ranges::find_if(study.trials(),
                                [&](const Trial& trial) {
                                  return trial.details["route"].get<std::string>().find(setting) !=
                                         std::string::npos;
                                }) -
           study.trials().begin();
  };
  EXPECT_EQ(first_with("prologue@0.3=off"), first_with("prologue@11.3=off"));
  EXPECT_LT(first_with("prologue@0.3=off"), first_with("prologue@0.2=off"));
  EXPECT_LT(first_with("prologue@0.2=off"), first_with("prologue@0.0=off"));
  EXPECT_LT(first_with("prologue@0.0=off"), first_with("unroll=off"));
  const std::string best = study.trials().at(first_with("unroll=off")).details["route"];
  EXPECT_THAT(best, testing::AllOf(testing::HasSubstr("prologue@0.2=off"),
                                   testing::Not(testing::HasSubstr("prologue@0.3"))));
}

TEST(GuidedSearch, KeepsOnlyTheOverflowingSitesWideAndNamesThem) {
  SimulatedModel model;
  model.overflowing = {"2.3", "9.0"};
  Study study({}, model.problem(), within(3e-3));
  model.search(study, 18, 3e-3);
  const Trial best = best_trials(study.trials(), study.goal(), 1)[0];
  EXPECT_THAT(sites_in(best, "tf32"), UnorderedElementsAre("2.3", "9.0"));
  EXPECT_EQ(sites_in(best, "fp16").size(), 46);
  const SearchState state{
      .space = study.problem().space, .goal = study.goal(), .trials = study.trials()};
  EXPECT_THAT(find_precision(History(state, model.survey()), 3e-3).overflow_sites,
              ElementsAre("2.3", "9.0"));
}

TEST(GuidedSearch, WidensTheFewSitesThatCauseMostOfTheError) {
  SimulatedModel model;
  model.touchiness = {{"7.1", 40}};
  const Trial best = best_of(model, 3e-3, 22);
  EXPECT_THAT(sites_in(best, "fp32"), testing::Contains("7.1"));
  EXPECT_LE(sites_in(best, "fp32").size(), 3);
}

TEST(GuidedSearch, SpendsALooseLimitOnFp8WhereItBuysMost) {
  SimulatedModel model;
  for (int layer = 0; layer < 12; ++layer) model.touchiness[fmt::format("{}.2", layer)] = 3;
  const Trial best = best_of(model, 0.04, 20);
  // The optimum takes the twelve largest sites and twelve of the second kind: 1.2 - 0.4 * 0.72.
  EXPECT_LT(best.measurements.at("latency"), 0.93);
  EXPECT_GT(kHalfLatency / best.measurements.at("latency"), 1.25);
}

TEST(GuidedSearch, LeavesTheSitesThatLoseTimeInInt8ToFp8) {
  SimulatedModel model(true);
  model.slow_to_convert = {"1"};
  const Trial best = best_of(model, 0.06, 20);
  EXPECT_EQ(sites_in(best, "int8").size(), 36);
  EXPECT_EQ(sites_in(best, "fp8").size(), 12);
}

TEST(GuidedSearch, TracesAFrontFromFp16ToFp8) {
  SimulatedModel model;
  Study study({}, model.problem(), {{{"latency"}, {"error"}}});
  model.search(study, 16, INFINITY);
  std::set<size_t> counts;
  for (const Trial& trial : pareto_front(study.trials(), study.goal()))
    counts.insert(sites_in(trial, "fp8").size());
  EXPECT_GE(counts.size(), 5);
  EXPECT_TRUE(counts.contains(0) && counts.contains(48));
}

TEST(GuidedSearch, EarlierStudiesOrderTheKnobs) {
  const auto turn_of_the_knob = [](double effect, EarlierGains& earlier) {
    SimulatedModel model;
    model.effects = {{"-schedule:simulated=on", effect}};
    model.earlier = std::exchange(earlier, {});
    Study study({}, model.problem(), within(3e-3));
    model.search(study, 8, 3e-3);
    earlier.learn_from(study.record());
    const size_t knob = study.problem().space.find("schedule:simulated").value_or(0);
    return std::ranges::find(study.trials(), 1, [&](const Trial& t) { return t.point[knob]; }) -
           study.trials().begin();
  };
  EarlierGains earlier;
  const auto unguided = turn_of_the_knob(1.1, earlier);
  const auto after_a_loss = turn_of_the_knob(0.9, earlier);
  EXPECT_GT(after_a_loss, unguided);
  EXPECT_LT(turn_of_the_knob(0.9, earlier), after_a_loss);
}

TEST(GuidedSearch, AnInterruptedSearchTakesTheSamePath) {
  SimulatedModel model;
  model.overflowing = {"5.2"};
  Study whole({}, model.problem(), within(3e-3));
  Study pieces({}, model.problem(), within(3e-3));
  model.search(whole, 16, 3e-3);
  for (const size_t trials : {3, 7, 12, 16}) model.search(pieces, trials, 3e-3);
  EXPECT_TRUE(
      std::ranges::equal(whole.trials(), pieces.trials(), {}, &Trial::point, &Trial::point));
}

}  // namespace
}  // namespace dynotune::model_tuning
