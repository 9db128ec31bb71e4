#include "search/finalists.h"

#include "search/fixtures.h"

namespace dynotune {
namespace {

/// Trial N, of which 0 is the default, took `searched[N]` in the search and takes `truly[N]` now.
Verdict final_of(const std::vector<double>& searched, const std::vector<double>& truly,
                 std::vector<Limit> limits = {}, const FinalOptions& options = {}) {
  Study study({}, problem_over(Space({counting("x", searched.size())})),
              {{{"time"}}, std::move(limits)});
  for (size_t at = 0; at < searched.size(); ++at) {
    study.append({timed(searched[at]), 0, {static_cast<int>(at)}});
  }
  Random random(1);
  const auto remeasure = [&](const Trial& trial) {
    if (truly[trial.number] == 0) return Outcome::failure(TrialStatus::crashed, "trap");
    return timed(truly[trial.number] * (1 + random_share(random) / 100));
  };
  const Verdict verdict = confirm_winner(study, remeasure, options);
  EXPECT_EQ(recorded_winner(study.record())->number, verdict.best.number);
  return verdict;
}

TEST(Finalists, ALuckyTimingLosesToARealGain) {
  const Verdict verdict = final_of({2, 1, 1.6, 3}, {2, 2, 1.6, 3});
  EXPECT_EQ(verdict.best.number, 2);
  EXPECT_LT(verdict.gain->low, 1.252);
  EXPECT_GT(verdict.gain->high, 1.248);
}

TEST(Finalists, AGainInsideTheNoiseKeepsTheDefault) {
  EXPECT_TRUE(final_of({2, 1.9, 1.8}, {2, 2, 2}).kept_default());
  EXPECT_TRUE(final_of({2}, {2}).kept_default());
}

TEST(Finalists, ADefaultOutsideTheLimitsNeverWins) {
  const Verdict verdict = final_of({1, 3, 2}, {1, 3, 2}, {Limit::parse("time>=1.5")});
  EXPECT_EQ(verdict.best.number, 2);
  EXPECT_NEAR(verdict.gain->value, 0.5, 0.01);
}

TEST(Finalists, OneThatFailsOrBreaksALimitMakesRoom) {
  EXPECT_EQ(final_of({4, 1, 2, 3}, {4, 0, 2, 3}, {}, {.finalists = 1}).best.number, 2);
  EXPECT_EQ(final_of({4, 1, 2}, {4, 1, 2}, {}, {.excluded = {1}}).best.number, 2);
  EXPECT_FALSE(final_of({4, 1, 2}, {0, 1, 2}).baseline);
  const std::vector<Limit> limit{Limit::parse("time<=2.5")};
  EXPECT_EQ(final_of({4, 1, 2}, {4, 3, 2}, limit, {.finalists = 1}).best.number, 2);
  EXPECT_THROW(final_of({4, 1}, {4, 3}, limit), LimitsNotMet);
}

TEST(Finalists, ARivalThatWasTimedTooSlowStillWins) {
  const std::vector<double> searched{9, 5, 2, 2.1, 2.2};
  const std::vector<double> truly{9, 1.5, 2, 2.1, 2.2};
  EXPECT_EQ(final_of(searched, truly, {}, {.finalists = 3}).best.number, 2);
  EXPECT_EQ(final_of(searched, truly, {}, {.finalists = 3, .rival = 1}).best.number, 1);
}

TEST(Finalists, ARivalDisplacesNeitherTheBestNorAnyoneWhenItIsOut) {
  const std::vector<double> searched{9, 5, 2, 2.1};
  const std::vector<double> truly{9, 5, 2, 1.5};
  EXPECT_EQ(final_of(searched, truly, {}, {.finalists = 1, .rival = 1}).best.number, 2);
  const FinalOptions options{.finalists = 2, .rival = 1};
  EXPECT_EQ(final_of(searched, truly, {Limit::parse("time<=4")}, options).best.number, 3);
  EXPECT_EQ(final_of(searched, {9, 0, 2, 1.5}, {}, options).best.number, 3);
}

TEST(Finalists, WithNoTimeLeftAComparisonTakesTheFewestRounds) {
  const auto sample = [](size_t entrant) { return entrant == 0 ? 2.0 : 1.0; };
  const Comparison comparison = compare_interleaved(2, sample, {.most_seconds = -1});
  EXPECT_EQ(comparison.rounds, kFewestRounds);
  EXPECT_EQ(comparison.winner, 1);
}

TEST(Finalists, AStopSkipsTheComparison) {
  const StopFlag stop{true};
  const Verdict verdict = final_of({2, 1}, {0, 0}, {}, {.stop = &stop});
  EXPECT_EQ(verdict.best.number, 1);
  EXPECT_FALSE(verdict.gain);
}

}  // namespace
}  // namespace dynotune
