#include "kernel_tuning/formats/compiler_log.h"

#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace dynotune::kernel_tuning {

Outcome failure_with_log(TrialStatus status, std::string_view summary, std::string_view log) {
  constexpr size_t kMaxLog = 4000;
  log = trimmed(log);
  std::string telling;
  size_t position = log.size();
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    telling = trimmed(line);
    if (lower_case(line).find("error") == std::string::npos) continue;
    position = log.find(line);
    break;
  }
  const bool has_both = !summary.empty() && !telling.empty();
  Outcome outcome =
      Outcome::failure(status, fmt::format("{}{}{:.300}", summary, has_both ? ": " : "", telling));
  const size_t start = position - std::min(position, kMaxLog / 4);
  if (!log.empty()) outcome.details["log"] = log.substr(log.size() > kMaxLog ? start : 0, kMaxLog);
  return outcome;
}

}  // namespace dynotune::kernel_tuning
