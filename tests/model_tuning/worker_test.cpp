#include <gmock/gmock.h>

#include "base/error.h"
#include "model_tuning/protocol.h"
#include "model_tuning/worker/graph_ranking.h"
#include "model_tuning/worker/service.h"
#include "model_tuning/worker/timing.h"
#include "search/trial.h"

namespace dynotune::model_tuning {
namespace {

/// A device that slows down a little with every run, whoever makes it.
struct DriftingDevice {
  double slowdown = 1;
  double drift = 0;
  int timings = 0;
};

/// Doubles its input, times `gain`.
struct FakeRunner : Runner {
  FakeRunner(DriftingDevice& on, double time, double factor)
      : device(on), latency(time), gain(factor) {}

  TensorMap outputs(const TensorMap& inputs) override {
    return {{"y", Tensor::of_reals(DType::f32, {1}, {2 * gain * inputs.at("x").real(0)})}};
  }
  std::vector<double> time(int runs) override {
    ++device.timings;
    std::vector<double> milliseconds(runs);
    for (double& each : milliseconds) each = latency * (device.slowdown += device.drift);
    return milliseconds;
  }
  std::vector<double> time_on_host(int runs, bool) override { return time(runs); }
  std::map<std::string, double> profile() override { return {}; }
  void run(int, bool) override {}

  DriftingDevice& device;
  double latency;
  double gain;
};

/// The route's tactic says how the candidate behaves.
struct FakeCandidate : BuiltRoute {
  FakeCandidate(DriftingDevice& on, const std::string& tactic)
      : device(on), known{.fingerprint = tactic} {}

  const BuildFacts& facts() const override { return known; }
  std::shared_ptr<Runner> start(const TensorMap&) override {
    const std::string& tactic = known.fingerprint;
    return std::make_shared<FakeRunner>(device, tactic == "auto" ? 2 : 1,
                                        tactic == "nan"      ? NAN
                                        : tactic == "coarse" ? 1.01
                                                             : 1);
  }
  Json recipe() const override { return {}; }
  void save(const fs::path&) const override {}

  DriftingDevice& device;
  BuildFacts known;
};

struct FakeBuilder : Builder {
  explicit FakeBuilder(DriftingDevice& on) : device(on) {}
  Json describe() const override { return {{"card", "fake"}}; }
  std::shared_ptr<BuiltRoute> build(const Route& route, const std::vector<Case>&) override {
    const std::string tactic = Choices(route).peek(knob_named("tactic"));
    if (tactic == "invalid") fail<InputError>("no such thing");
    return std::make_shared<FakeCandidate>(device, tactic);
  }
  DriftingDevice& device;
};

class ModelWorker : public testing::Test {
 protected:
  static Sample sample(double x, std::optional<double> y = {}) {
    Sample made{{{"x", Tensor::of_reals(DType::f32, {1}, {x})}}};
    if (y) made.reference["y"] = Tensor::of_reals(DType::f32, {1}, {*y});
    return made;
  }

  Outcome ask(const std::string& route, Request::Action action = Request::Action::trial) {
    return outcome_from_json(service_->serve(to_message({.action = action, .route = route})).body);
  }

  DriftingDevice device_;
  /// The last sample is held out, and its reference is 20% off.
  std::unique_ptr<WorkerService> service_ = model_service(
      to_setup({.error_limits = {{.bound = 1}, {.metric = ErrorMetric::max_abs, .bound = 1}}},
               {{.samples = {sample(1), sample(10), sample(2, 5)},
                 .searched = 2,
                 .numbers = {0, 1, 2}}}),
      std::make_unique<FakeBuilder>(device_));
};

TEST_F(ModelWorker, TheWorstSearchedSampleCountsUntilAllAreChecked) {
  const Outcome outcome = ask("-tactic=coarse");
  EXPECT_NEAR(outcome.measurements.at("error"), 0.01, 1e-6);
  EXPECT_NEAR(outcome.measurements.at("max_abs"), 0.2, 1e-5);
  EXPECT_NEAR(ask("", Request::Action::check_all_samples).measurements.at("error"), 0.2, 1e-6);
}

TEST_F(ModelWorker, BadCandidatesAreRecordedAndNotTimed) {
  EXPECT_EQ(ask("-tactic=nan").status, TrialStatus::wrong);
  EXPECT_EQ(ask("-tactic=invalid").status, TrialStatus::invalid);
  EXPECT_EQ(device_.timings, 0);
  EXPECT_DOUBLE_EQ(ask("").measurements.at("latency"), 2);
}

TEST_F(ModelWorker, RoutesWithOnePlanAreMeasuredOnce) {
  const Outcome first = ask("");
  const int timings = device_.timings;
  const Outcome second = ask("-build:effort=4");
  EXPECT_EQ(device_.timings, timings);
  EXPECT_EQ(second.measurements, first.measurements);
  EXPECT_EQ(second.details["route"], "-build:effort=4");
}

TEST(GraphRanking, OneRoundForEachRivalRanksEveryGroup) {
  const Decision twice{.values = {"a", "b", "c", "far"},
                       .milliseconds = {1, 1.1, 1.2, 3},
                       .sites = 2,
                       .first_alike = "1"};
  const Decision once{.values = {"x", "y"}, .milliseconds = {2, 2.1}, .first_alike = "3"};
  const Decisions decisions{{{"tactic:alike", "1"}, twice},
                            {{"tactic", "1"}, twice},
                            {{"tactic", "2"}, twice},
                            {{"tactic:alike", "3"}, once},
                            {{"tactic", "3"}, once}};
  const std::map<std::string, double> in_graph{
      {"a", 2}, {"b", 1.1}, {"c", 1.2}, {"x", 4}, {"y", 4.2}};
  int rounds = 0;
  const Profiler profile = [&](const Route& pins) {
    ++rounds;
    const auto at = [&](const char* site) {
      return in_graph.at(pins.settings().at({"tactic:alike", site}));
    };
    return std::map<std::string, double>{{"1", at("1")}, {"2", at("1")}, {"3", at("3")}};
  };
  const GraphTimes times = time_in_graph(decisions, {}, profile, 60);
  const Decisions ranked = ranked_by(decisions, times);
  EXPECT_THAT(ranked.at({"tactic:alike", "1"}).values, testing::ElementsAre("b", "c", "a", "far"));
  EXPECT_THAT(ranked.at({"tactic:alike", "3"}).values, testing::ElementsAre("x", "y"));
  EXPECT_TRUE(time_in_graph(decisions, times, profile, 60).empty());
  EXPECT_EQ(rounds, 3);
}

TEST(Yardsticks, FindASmallGainOnADeviceThatHasSlowedDownByMore) {
  DriftingDevice device;
  Yardsticks yardsticks;
  const double first = yardsticks.time(std::make_shared<FakeRunner>(device, 1, 1), "", 0).latency;
  device = {.slowdown = 1.1, .drift = 1e-4};
  const double second =
      yardsticks.time(std::make_shared<FakeRunner>(device, 0.99, 1), "", first).latency;
  EXPECT_NEAR(second / first, 0.99, 1e-3);
}

TEST(Yardsticks, OneThatIsDisturbedGivesNoLatencyThatNothingRanAt) {
  for (const double disturbance : {10.0, 0.6}) {
    DriftingDevice device;
    Yardsticks yardsticks;
    const auto first = std::make_shared<FakeRunner>(device, 1, 1);
    yardsticks.time(first, "", 0);
    first->latency = disturbance;
    const double latency = 0.9 * std::min(disturbance, 1.0);
    const auto second = std::make_shared<FakeRunner>(device, latency, 1);
    EXPECT_DOUBLE_EQ(yardsticks.time(second, "", 1).latency, latency);
  }
}

TEST(Yardsticks, ALoserStaysOneIfTheBestWasTimedUnderADisturbance) {
  DriftingDevice device{.slowdown = 1.5};
  Yardsticks yardsticks;
  const auto time = [&](double truly, double to_beat) {
    return yardsticks.time(std::make_shared<FakeRunner>(device, truly, 1), "", to_beat).latency;
  };
  const double best = time(1, 0);
  device.slowdown = 1;
  EXPECT_NEAR(time(1.2, best) / best, 1.2, 1e-9);
  EXPECT_DOUBLE_EQ(time(0.95, best), 0.95);
}

TEST(Yardsticks, KeepOneScaleWhenTheClockChangesBetweenPrecisions) {
  DriftingDevice device;
  Yardsticks yardsticks;
  const auto time = [&](double truly, double slowdown, double to_beat) {
    device.slowdown = slowdown;
    return yardsticks.time(std::make_shared<FakeRunner>(device, truly, 1), "", to_beat).latency;
  };
  const double half = time(1.3, 1.12, 0);
  EXPECT_NEAR(time(0.93, 1, half) / half, 0.93 / 1.3, 1e-9);
  const double mix = time(1.2, 1, half);
  EXPECT_NEAR(time(1.19, 1.12, mix) / mix, 1.19 / 1.2, 1e-9);
}

}  // namespace
}  // namespace dynotune::model_tuning
