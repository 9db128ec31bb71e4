#pragma once

#include "passes/gates.h"
#include "passes/graph_tools.h"
#include "passes/pipeline.h"
#include "passes/precision.h"

namespace dynotune::passes {

/// Rebuilds the graph in canonical form, with `replacements` made: equal nodes are one, maps read
/// through views, a map that repeats along an axis is a smaller map and a view, and only floats
/// and int32 have heavy operations. Nodes that nothing needs may remain.
ir::Graph simplify(const ir::Graph& graph, const Replacements& replacements = {});

/// Two slices of a tensor that are joined the other way round become one view.
Replacements find_rolls(ir::Graph& graph);

/// What a map computes from constants alone, such as a batch norm's scale, is computed at load.
Replacements hoist_constants(ir::Graph& graph);

/// The mean and the variance of a norm over pixels come from one pass over pieces of its input.
Replacements split_moments(ir::Graph& graph, Choices& choices);

/// A long reduction with few results would keep few threads busy, so it is done in two.
Replacements split_long_reductions(ir::Graph& graph, Choices& choices);

/// Finds softmax(f(Q K)) V, however it is spelled.
Replacements fuse_attention(ir::Graph& graph, const Target& target,
                            const SitePrecisions& precisions, Choices& choices,
                            std::vector<std::string>& remarks);

/// Products of one activation with several weights, such as Q, K and V, become one. With
/// `fills_prologues`, those of a few rows do so even if the next kernel must take their epilogue.
Replacements merge_siblings(ir::Graph& graph, const SitePrecisions& precisions, Choices& choices,
                            bool fills_prologues, const GateTest& takes_gate);

/// Two matmuls or 1x1 convolutions whose results are added become one, of both inputs.
Replacements merge_summed_products(ir::Graph& graph, const SitePrecisions& precisions,
                                   Choices& choices);

/// Pointwise work on a transposed matmul moves before the transpose.
Replacements sink_transposes(ir::Graph& graph, Choices& choices);

}  // namespace dynotune::passes
