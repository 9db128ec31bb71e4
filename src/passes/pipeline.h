#pragma once

#include <span>

#include "passes/calibration.h"
#include "region/program.h"
#include "region/target.h"
#include "route/choices.h"

namespace dynotune {

/// The model on its way through the passes.
struct Compilation;

struct Pass {
  std::string_view name;
  std::function<void(Compilation&)> run;
};

/// What a pass has left, for as long as the observer that gets it runs.
struct PassResult {
  std::string_view name;
  double seconds = 0;
  const Compilation& compilation;

  std::string print() const;
  /// Throws an InternalError that names the pass, and the node, stage or region at fault.
  void verify() const;
};

using PassObserver = std::function<void(const PassResult&)>;

/// In the order that they run.
std::span<const Pass> standard_passes();

/// Throws InputError for a quantised site that `calibration` lacks.
Program lower_to_regions(const ir::Graph& graph, const Target& target, Choices& choices,
                         const Calibration& calibration = {}, const PassObserver& after_each = {},
                         std::span<const Pass> passes = standard_passes());

}  // namespace dynotune
