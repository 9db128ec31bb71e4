#pragma once

#include "ir/graph.h"
#include "passes/calibration.h"

namespace dynotune::passes {

/// How a matrix of weights is rounded. Both take an element's index.
struct Rounding {
  std::function<ir::Expr(const ir::Index& at, const ir::Expr& real)> code;
  std::function<ir::Expr(const ir::Index& at, const ir::Expr& code)> real;
};

/// The uint8 codes of `layer`'s weights, chosen such that their errors cancel on the samples.
/// `statistics` must have its factors.
ir::Value compensated_codes(ir::Graph& graph, const ir::Node& layer,
                            const SiteStatistics& statistics, const Rounding& rounding);

}  // namespace dynotune::passes
