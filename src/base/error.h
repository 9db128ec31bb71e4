#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "dynotune/error.h"

namespace dynotune {

/// A broken assumption of our own, never the user's fault.
class InternalError : public Error {
 public:
  using Error::Error;
};

/// The device has no room at the moment, which is no fault of what was tried.
class OutOfDeviceMemory : public Error {
 public:
  using Error::Error;
};

/// Throws `E` with a formatted message: `fail<InputError>("no input '{}'", name)`.
template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw E(fmt::format(message, std::forward<Args>(args)...));
}

inline void ensure(bool holds, std::string_view assumption) {
  if (!holds) fail<InternalError>("internal error: expected {}", assumption);
}

}  // namespace dynotune
