#pragma once

#include "ort_provider/known_inputs.h"
#include "ort_provider/options.h"

namespace dynotune::ort {

struct Partitioning {
  /// Each becomes an engine. No path leaves one and comes back to it.
  std::vector<Nodes> parts;
  /// How many nodes are left to ONNX Runtime, by cause.
  std::map<std::string, int> left;
  /// If any are: why one engine cannot run them all.
  std::string obstacle;
};

Partitioning partition(const OrtGraph* graph, const KnownInputs& known, const Options& options);

}  // namespace dynotune::ort
