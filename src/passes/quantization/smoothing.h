#pragma once

#include "passes/calibration.h"
#include "passes/graph_tools.h"
#include "route/choices.h"

namespace dynotune::passes {

/// A constant that holds one of the statistics, for each channel of `layer`'s activation.
ir::Value channel_constant(ir::Graph& graph, const ir::Node& layer,
                           const std::vector<double>& values);

/// For each channel of a linear layer, what its activation is divided by and its weights are
/// multiplied by before both are rounded to int8. Nothing if the route leaves them as they are.
std::optional<ir::Value> smoothing_for(ir::Graph& graph, const ir::Node& layer,
                                       const SiteStatistics& statistics, Choices& choices);

}  // namespace dynotune::passes
