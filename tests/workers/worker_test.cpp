#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "base/log.h"
#include "base/shared_library.h"
#include "search/fixtures.h"
#include "workers/pool.h"

namespace dynotune {
namespace {

using namespace std::chrono_literals;

std::unique_ptr<Worker> toy(Json body = {}) {
  return local_worker({"toy", std::move(body), "set-up "}, program_path("toy_worker"));
}

int process_id(Worker& worker) { return worker.call({}, 60).require().body.at("pid"); }

WorkerPool toy_pool(std::vector<std::string> devices) {
  return {{"toy"},
          {std::move(devices), 2, program_path("toy_worker")},
          [](const TrialRequest& request) {
            return Message{request.point[0] == 1 ? "crash" : "time"};
          }};
}

TEST(Worker, CarriesAnyBytesAndStaysAlive) {
  const auto worker = toy();
  const std::string payload(3'000'000, '\0');
  const Reply reply = worker->call({{"\xff", NAN}, payload}, 60);
  EXPECT_TRUE(reply.payload == "set-up " + payload);
  EXPECT_EQ(reply.body["echo"][0].get<std::string>(), "\xff");
  EXPECT_TRUE(std::isnan(reply.body["echo"][1].get<double>()));
  EXPECT_EQ(reply.body["pid"], process_id(*worker));
}

TEST(Worker, IsReplacedAfterEachKindOfFailure) {
  const TemporaryFolder folder;
  const auto worker = toy();
  for (const auto& [action, status, cause] : {std::tuple("crash", Reply::Status::crashed, "worker"),
                                              {"hang", Reply::Status::timed_out, "within 0.2 s"},
                                              {"throw", Reply::Status::threw, "out of memory"},
                                              {"retire", Reply::Status::ok, ""}}) {
    const int before = process_id(*worker);
    const double timeout = status == Reply::Status::timed_out ? 0.2 : 60;
    const Reply reply = worker->call({action, folder / "pid"}, timeout);
    EXPECT_EQ(reply.status, status);
    EXPECT_THAT(reply.cause, testing::HasSubstr(cause));
    EXPECT_NE(process_id(*worker), before);
    EXPECT_NE(kill(before, 0), 0);
  }
}

TEST(Worker, ThrowsASetUpFailureAsWhatItWas) {
  EXPECT_THAT([] { toy("bad input")->describe(); }, throws_with<InputError>("cut short"));
  EXPECT_THAT([] { toy("crash")->describe(); }, throws_with<Error>("Aborted"));
  EXPECT_THAT([] { local_worker({"none"})->describe(); }, throws_with<Error>("no kind 'none'"));
}

TEST(Worker, LogsThroughTheParent) {
  std::string logged;
  const LogSink usual = set_log_sink([&](LogLevel, std::string_view text) { logged += text; });
  toy()->call({"log"}, 60);
  set_log_sink(usual);
  EXPECT_EQ(logged, "from the worker");
}

TEST(Worker, DiesWithItsParentEvenWhileHanging) {
  const TemporaryFolder folder;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = fork();
  if (parent == 0) _exit(toy()->call({"hang", folder / "pid"}, 60).ok());
  while (!fs::exists(folder / "pid")) std::this_thread::sleep_for(5ms);
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);
  const pid_t orphan = std::stoi(read_file(folder / "pid"));
  EXPECT_EQ(waitpid(orphan, nullptr, 0), orphan);
}

TEST(Worker, WaitingForATurnIsNotAHang) {
  const auto worker = toy();
  worker->describe();
  std::optional<MeasuringTurn> turn(std::in_place, "toy card");
  auto reply = std::async([&] { return worker->call({"take a turn", "toy card"}, 1); });
  EXPECT_EQ(reply.wait_for(1300ms), std::future_status::timeout);
  turn.reset();
  EXPECT_TRUE(reply.get().ok());
}

TEST(Worker, OneThatIsStoppedWhileItWaitsTimesOut) {
  const auto worker = toy();
  const int id = process_id(*worker);
  const MeasuringTurn turn("other toy card");
  auto reply = std::async([&] { return worker->call({"take a turn", "other toy card"}, 1); });
  EXPECT_EQ(reply.wait_for(300ms), std::future_status::timeout);
  kill(id, SIGSTOP);
  EXPECT_EQ(reply.get().status, Reply::Status::timed_out);
}

TEST(WorkerPool, CorrectsForCardsAndOutlivesACrash) {
  WorkerPool pool = toy_pool({"fast", "slow"});
  EXPECT_EQ(pool.hardware(), Json({{"GPU", "A"}}));
  pool.calibrate({0}, {"time"}, 60);
  Study study({}, problem_over(Space({counting("x", 12)})), least_time());
  run_search(study, pool, {.strategy = "exhaustive"});
  ASSERT_EQ(study.trials().size(), 12);
  for (const Trial& trial : study.trials()) {
    EXPECT_EQ(trial.status, trial.point[0] == 1 ? TrialStatus::crashed : TrialStatus::ok);
    EXPECT_DOUBLE_EQ(trial.measured("time").value_or(2), 2);
  }
}

TEST(WorkerPool, RefusesMixedHardware) {
  EXPECT_THAT([] { toy_pool({"fast", "other"}); }, throws_with<InputError>(R"({"GPU":"B"})"));
}

}  // namespace
}  // namespace dynotune
