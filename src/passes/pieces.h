#pragma once

#include "passes/stages.h"

// A concatenation is any map that selects by comparing a position with a constant, whatever has
// been fused into it. Cut at those positions, it falls into boxes that select no more.
namespace dynotune::passes {

/// A box of a map, with the map's expressions over axis_variables(shape).
struct Box {
  Shape start;
  Shape shape;
  ir::Expr value;
  ir::Expr valid;
};

/// Boxes that cover `stage` once, or none if it is no concatenation. A stored concatenation that is
/// one of its parts gives its own boxes.
std::vector<Box> boxes_of(const Stages& stages, const Stage& stage);

/// The stage that `load` reads all of, each element at its own position in `shape`.
std::optional<int> read_as_it_is(const Stages& stages, const ir::Expr& load, const Shape& shape);

/// Whether it reads memory that is overwritten during a run, so that it cannot run any later.
bool reads_state(const Stages& stages, const Stage& stage);

}  // namespace dynotune::passes
