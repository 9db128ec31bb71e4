#include <mutex>
#include <string>
#include <vector>

#include "base/log.h"
#include "dynotune/error.h"
#include "dynotune_version.h"
#include "python/native/bindings.h"
#include "python/native/conversions.h"

namespace dynotune::python {
namespace {

/// Keeps the library's messages until Python asks for them. The threads that log may hold locks, so
/// they must never wait for the GIL.
class LogQueue {
 public:
  static LogQueue& shared() {
    // Never destroyed: a build that was abandoned may still log at exit.
    static LogQueue& queue = *new LogQueue;
    return queue;
  }

  void open() {
    const std::scoped_lock lock(mutex_);
    if (readers_++ > 0) return;
    usual_sink_ = set_log_sink([this](LogLevel level, std::string_view message) {
      const std::scoped_lock inner(mutex_);
      messages_.emplace_back(level, message);
    });
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    if (--readers_ == 0) set_log_sink(std::move(usual_sink_));
  }

  nb::list take() {
    std::unique_lock lock(mutex_);
    const auto messages = std::exchange(messages_, {});
    lock.unlock();
    nb::list taken;
    for (const auto& [level, message] : messages)
      taken.append(nb::make_tuple(static_cast<int>(level), text_of(message)));
    return taken;
  }

 private:
  std::mutex mutex_;
  int readers_ = 0;
  LogSink usual_sink_;
  std::vector<std::pair<LogLevel, std::string>> messages_;
};

void set_python_error(const char* type, const Error& error) {
  PyErr_SetObject(nb::module_::import_("dynotune._errors").attr(type).ptr(),
                  text_of(error.what()).ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    set_python_error("InputError", error);
  } catch (const LimitsNotMet& error) {
    set_python_error("LimitsNotMet", error);
  } catch (const Error& error) {
    set_python_error("Error", error);
  }
}

}  // namespace
}  // namespace dynotune::python

NB_MODULE(_native, extension) {
  using namespace dynotune::python;
  // Engines in globals and in abandoned threads outlive the interpreter, which does no harm.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  extension.attr("version") = DYNOTUNE_VERSION;
  extension.def("open_log", [] { LogQueue::shared().open(); });
  extension.def("close_log", [] { LogQueue::shared().close(); });
  extension.def("take_log", [] { return LogQueue::shared().take(); });
  bind_cancellation(extension);
  bind_engine(extension);
  bind_runner(extension);
  bind_tuning(extension);
  bind_kernel_bench(extension);
  bind_weight_marks(extension);
}
