#include "ort_provider/ort_api.h"

#include <charconv>

namespace dynotune::ort {
namespace {

const OrtApi* functions = nullptr;
int connected_release = 0;

}  // namespace

bool connect(const OrtApiBase& base) {
  functions = base.GetApi(kApiVersion);
  const std::string_view version = base.GetVersionString();
  std::from_chars(version.begin() + version.find('.') + 1, version.end(), connected_release);
  return functions != nullptr;
}

int runtime_release() { return connected_release; }

OrtStatus* refuse_old_runtime(const OrtApiBase& base) {
  return base.GetApi(1)->CreateStatus(ORT_FAIL, "Dynotune needs ONNX Runtime 1.24 or later");
}

const OrtApi& api() { return *functions; }

const OrtEpApi& ep_api() { return *functions->GetEpApi(); }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Held<OrtStatus> held(status, api().ReleaseStatus);
  throw Error(api().GetErrorMessage(status));
}

OrtStatus* status_of(const std::exception& error) noexcept {
  // Never ORT_EP_FAIL, after which Python's run() goes on with another provider.
  const bool is_graph = dynamic_cast<const InvalidGraph*>(&error) != nullptr;
  return api().CreateStatus(is_graph ? ORT_INVALID_GRAPH : ORT_FAIL,
                            fmt::format("Dynotune: {}", error.what()).c_str());
}

Entries entries_of(const OrtKeyValuePairs* pairs) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  if (pairs != nullptr) api().GetKeyValuePairs(pairs, &keys, &values, &count);
  Entries entries;
  for (size_t k = 0; k < count; ++k) entries[keys[k]] = values[k];
  return entries;
}

Held<OrtKeyValuePairs> make_pairs(const Entries& entries) {
  OrtKeyValuePairs* pairs = nullptr;
  api().CreateKeyValuePairs(&pairs);
  for (const auto& [key, value] : entries) api().AddKeyValuePair(pairs, key.c_str(), value.c_str());
  return {pairs, api().ReleaseKeyValuePairs};
}

void Logger::write(OrtLoggingLevel level, const std::string& message) const {
  check(api().Logger_LogMessage(logger_, level, message.c_str(), "dynotune", 0, kProviderName));
}

}  // namespace dynotune::ort
