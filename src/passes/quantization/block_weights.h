#pragma once

#include "passes/calibration.h"
#include "passes/graph_tools.h"
#include "route/choices.h"

namespace dynotune::passes {

/// A linear layer's weights, rounded to `bits` in blocks along the depth and decoded again, in a
/// form that Encoding knows. `statistics` says which channels matter most.
ir::Value rounded_in_blocks(ir::Graph& graph, const ir::Node& layer, int bits,
                            const SiteStatistics& statistics, Choices& choices);

}  // namespace dynotune::passes
