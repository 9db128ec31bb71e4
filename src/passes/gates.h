#pragma once

#include "passes/graph_tools.h"
#include "route/choices.h"

namespace dynotune::passes {

/// Whether one epilogue would take a gate on that product's columns.
using GateTest = std::function<bool(const ir::Node& product)>;

/// Whether the gated layer at `site` is to be one product; `usually` if the route leaves that open.
bool merges_gate(Choices& choices, const std::string& site, bool usually);

/// A product whose two halves gate each other becomes two products.
Replacements part_gates(ir::Graph& graph, Choices& choices, const GateTest& takes_gate);

}  // namespace dynotune::passes
