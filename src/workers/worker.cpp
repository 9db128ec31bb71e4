#include "workers/worker.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/shared_library.h"
#include "base/stopwatch.h"
#include "workers/channel.h"

namespace dynotune {
namespace {

using namespace std::chrono_literals;

constexpr double kSetupTimeoutSeconds = 1800;
constexpr double kCleanUpSeconds = 10;
constexpr const char* kKilledCause =
    "the worker was killed from outside, perhaps for lack of memory";

Reply failed_reply(Reply::Status status, std::string cause) {
  return {{}, status, std::move(cause)};
}

/// In a process group of its own, so that Ctrl-C passes it by and its children end with it.
pid_t spawn_worker(const fs::path& program, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, kWorkerDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::string name = program;
  const std::array<char*, 2> arguments{name.data(), nullptr};
  pid_t id = 0;
  const int code = posix_spawn(&id, name.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(socket);
  if (code != 0) fail("cannot start '{}': {}", name, std::strerror(code));
  return id;
}

class WorkerProcess {
 public:
  explicit WorkerProcess(const fs::path& program) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail("cannot start a worker: {}", std::strerror(errno));
    }
    channel_.emplace(ends[0]);
    id_ = spawn_worker(program, ends[1]);
  }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  ~WorkerProcess() {
    if (id_ == 0) return;
    // An idle service gets a moment to clean up.
    channel_->finish();
    for (const Stopwatch waited; channel_->is_open() && waited.seconds() < kCleanUpSeconds;) {
      channel_->receive(50ms);
    }
    end();
  }

  bool is_usable() const { return id_ != 0 && !is_spent_ && !channel_->wait_for_hang_up(0ms); }

  Reply exchange(Frame::Type type, const Message& message, double timeout_seconds,
                 const StopFlag* abandon) {
    channel_->send(type, message);
    double spent = 0;
    bool is_waiting = false;
    while (spent < timeout_seconds) {
      if (abandon != nullptr && *abandon) {
        end();
        return failed_reply(Reply::Status::abandoned, "the request was abandoned");
      }
      const Stopwatch stopwatch;
      std::optional<Frame> frame = channel_->receive(20ms);
      // A far longer pause means that this process was suspended, which is not the trial's fault.
      if (!is_waiting || is_stopped()) spent += std::min(stopwatch.seconds(), 1.0);
      if (!frame) {
        if (!channel_->is_open()) return crash_reply();
      } else if (frame->type == Frame::Type::log) {
        write_log(static_cast<LogLevel>(frame->message.body.get<int>()), frame->message.payload);
      } else if (frame->type == Frame::Type::waiting || frame->type == Frame::Type::resumed) {
        is_waiting = frame->type == Frame::Type::waiting;
      } else {
        return to_reply(std::move(*frame));
      }
    }
    end();
    return failed_reply(Reply::Status::timed_out,
                        fmt::format("no answer within {:g} s", timeout_seconds));
  }

 private:
  /// One that is stopped while it waits for its turn would never say that the turn has come.
  bool is_stopped() const {
    siginfo_t state{};
    return waitid(P_PID, id_, &state, WSTOPPED | WNOHANG | WNOWAIT) == 0 && state.si_pid != 0;
  }

  Reply to_reply(Frame frame) {
    is_spent_ = frame.type != Frame::Type::reply;
    if (frame.type == Frame::Type::reply || frame.type == Frame::Type::last_reply) {
      return {std::move(frame.message)};
    }
    const bool is_input = frame.type == Frame::Type::input_error;
    return failed_reply(is_input ? Reply::Status::refused : Reply::Status::threw,
                        std::move(frame.message.payload));
  }

  Reply crash_reply() {
    const int status = end();
    if (!WIFSIGNALED(status)) {
      return failed_reply(Reply::Status::crashed,
                          fmt::format("the worker exited with {}", WEXITSTATUS(status)));
    }
    // If the whole job is being killed, this process is next, and the trial is not to blame.
    if (WTERMSIG(status) == SIGKILL) {
      std::this_thread::sleep_for(500ms);
      return failed_reply(Reply::Status::crashed, kKilledCause);
    }
    return failed_reply(Reply::Status::crashed,
                        fmt::format("the worker died of signal {} ({})", WTERMSIG(status),
                                    strsignal(WTERMSIG(status))));
  }

  /// Returns the wait status.
  int end() {
    kill(-id_, SIGKILL);
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    id_ = 0;
    return status;
  }

  std::optional<Channel> channel_;
  pid_t id_ = 0;
  bool is_spent_ = false;
};

class LocalWorker : public Worker {
 public:
  LocalWorker(const WorkerSetup& setup, fs::path program, const StopFlag* stop)
      : setup_(setup_to_message(setup)), program_(std::move(program)), stop_(stop) {}

  Reply call(const Message& request, double timeout_seconds, const StopFlag* abandon) override {
    if (!start(abandon)) return failed_reply(Reply::Status::abandoned, "the start was abandoned");
    return process_->exchange(Frame::Type::request, request, timeout_seconds, abandon);
  }

  Json describe() override {
    if (description_.is_null() && !start(stop_)) fail("stopped before any trial was measured");
    return description_;
  }

  void restart() override { process_.reset(); }

 private:
  /// False if abandoned.
  bool start(const StopFlag* abandon) {
    if (abandon != nullptr && *abandon) return false;
    if (process_ && process_->is_usable()) return true;
    process_.emplace(program_.empty() ? program_path("dynotune-worker") : program_);
    const Reply reply =
        process_->exchange(Frame::Type::setup, setup_, kSetupTimeoutSeconds, abandon);
    if (reply.status == Reply::Status::abandoned) return false;
    description_ = reply.require().body;
    return true;
  }

  Message setup_;
  fs::path program_;
  const StopFlag* stop_;
  std::optional<WorkerProcess> process_;
  Json description_;
};

}  // namespace

Outcome Reply::outcome() const {
  switch (status) {
    case Status::ok:
      return outcome_from_json(body);
    case Status::refused:
      return Outcome::failure(TrialStatus::invalid, cause);
    case Status::crashed:
      return (cause == kKilledCause ? Outcome::setback : Outcome::failure)(TrialStatus::crashed,
                                                                           cause);
    case Status::timed_out:
      return Outcome::failure(TrialStatus::timed_out, cause);
    default:
      return Outcome::failure(TrialStatus::run_failed, cause);
  }
}

const Reply& Reply::require() const {
  if (status == Status::refused) throw InputError(cause);
  if (!ok()) throw Error(cause);
  return *this;
}

std::unique_ptr<Worker> local_worker(WorkerSetup setup, fs::path program, const StopFlag* stop) {
  return std::make_unique<LocalWorker>(setup, std::move(program), stop);
}

void end_side_by_side(std::vector<std::unique_ptr<Worker>>& workers) {
  std::vector<std::jthread> enders;
  enders.reserve(workers.size());
  for (std::unique_ptr<Worker>& worker : workers)
    enders.emplace_back([&worker] { worker.reset(); });
}

}  // namespace dynotune
