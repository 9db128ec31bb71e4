#pragma once

#include "ort_provider/engines.h"

namespace dynotune::ort {

/// OrtEp as of version 25. Version 24's headers, which are enough to build with, end before Sync;
/// ONNX Runtime only ever appends to its tables, and 1.24 reads no further.
#if ORT_API_VERSION >= 25
using ProviderFunctions = OrtEp;
#else
struct ProviderFunctions : OrtEp {
  // NOLINTBEGIN(readability-identifier-naming)
  OrtStatus* (*Sync)(OrtEp*) noexcept;
  void (*CreateProfiler)();
  // NOLINTEND(readability-identifier-naming)
};
#endif

/// The provider of one session: it claims nodes, and gives each group of them an engine.
class Provider : public ProviderFunctions {
 public:
  Provider(Options options, Logger logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void synchronize() const;
  std::vector<Nodes> groups_in(const OrtGraph* graph);
  PartEngine engine_for(const OrtGraph* part, const OrtNode* fused, size_t parts) const;
  void compile(std::span<const OrtGraph*> parts, const OrtNode** fused,
               OrtNodeComputeInfo** computers, OrtNode** contexts) const;

  Options options_;
  Logger logger_;
  std::shared_ptr<Backend> backend_;
  std::string compatibility_;
  std::vector<std::string> graph_inputs_;
  std::optional<KnownInputs> known_;
  /// Says what is left to ONNX Runtime, if anything is.
  std::string split_notice_;
  /// ONNX Runtime only logs a failure to claim, and runs the model itself; so it waits for compile.
  std::exception_ptr failure_;
};

}  // namespace dynotune::ort
