#pragma once

#include <onnxruntime_c_api.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

// ONNX Runtime's C interface. The library is never linked: it hands us its functions.
namespace dynotune::ort {

/// The oldest ONNX Runtime that loads us is 1.24, whichever headers we were built with.
inline constexpr std::uint32_t kApiVersion = 24;
inline constexpr const char* kProviderName = "DynotuneExecutionProvider";
inline constexpr std::uint32_t kNvidiaVendorId = 0x10DE;

/// False if that ONNX Runtime is too old.
bool connect(const OrtApiBase& base);
OrtStatus* refuse_old_runtime(const OrtApiBase& base);
/// The 26 of ONNX Runtime 1.26.
int runtime_release();
const OrtApi& api();
const OrtEpApi& ep_api();

/// Releases a failure and throws it as an Error.
void check(OrtStatus* status);

/// A precompiled model that cannot be used, which ONNX Runtime has a code for.
class InvalidGraph : public InputError {
 public:
  using InputError::InputError;
};

OrtStatus* status_of(const std::exception& error) noexcept;

/// The body of a callback: no exception may reach ONNX Runtime.
template <class Action>
OrtStatus* guarded(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return status_of(error);
  }
}

/// The result of a function that gives it through its last parameter.
template <class Object, class Result>
Result get(OrtStatus* (*function)(const Object*, Result*) noexcept, const Object* object) {
  Result result{};
  check(function(object, &result));
  return result;
}

template <class Object, class Item>
std::vector<Item> list(OrtStatus* (*count)(const Object*, size_t*) noexcept,
                       OrtStatus* (*fill)(const Object*, Item*, size_t) noexcept,
                       const Object* object) {
  std::vector<Item> items(get(count, object));
  if (!items.empty()) check(fill(object, items.data(), items.size()));
  return items;
}

template <class Object>
using Held = std::unique_ptr<Object, void (*)(Object*)>;

using Entries = std::map<std::string, std::string>;
Entries entries_of(const OrtKeyValuePairs* pairs);
Held<OrtKeyValuePairs> make_pairs(const Entries& entries);

/// A session's log.
class Logger {
 public:
  explicit Logger(const OrtLogger* logger) : logger_(logger) {}

  void info(const std::string& message) const { write(ORT_LOGGING_LEVEL_INFO, message); }
  void warn(const std::string& message) const { write(ORT_LOGGING_LEVEL_WARNING, message); }

 private:
  void write(OrtLoggingLevel level, const std::string& message) const;

  const OrtLogger* logger_;
};

}  // namespace dynotune::ort
