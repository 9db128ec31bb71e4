#pragma once

#include "passes/custom_kernels.h"
#include "passes/stages.h"

namespace dynotune {

/// The model takes three forms in turn. The latest that is set is the one that passes work on.
struct Compilation {
  const Target& target;
  Choices& choices;
  const Calibration& calibration;
  passes::SitePrecisions precisions{target, choices};
  /// Fusions that did not apply, and why.
  std::vector<std::string> remarks;
  /// Those that the graph is cut open around.
  passes::CustomCalls custom_calls;

  ir::Graph graph;
  std::optional<passes::Stages> stages;
  std::optional<Program> program;
};

}  // namespace dynotune
