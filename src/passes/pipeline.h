#pragma once

#include "passes/program.h"
#include "route/choices.h"

namespace dynotune {

/// What the passes need to know about a back end.
struct Target {
  /// Always with fp32. A model's own narrow type falls back to fp32 where it is missing.
  std::vector<Precision> precisions;
  /// Whether it has a fused attention for these head sizes, of Q and of V. May be empty.
  std::function<bool(Precision, std::int64_t, std::int64_t)> fuses_attention;
  /// Whether its loop nests honour ir::Kernel::second.
  bool has_second_stores = false;
};

/// The largest magnitude seen in each product's activation, by site. fp8 takes its scales from it.
using Calibration = std::map<std::string, double>;

/// Runs every pass. Throws InputError for an fp8 site that `calibration` lacks.
Program lower_to_regions(const ir::Graph& graph, const Target& target, Choices& choices,
                         const Calibration& calibration = {});

/// `graph` with other outputs: for each site that could be fp8, under its name, what Calibration
/// holds.
ir::Graph with_calibration_outputs(const ir::Graph& graph);

}  // namespace dynotune
