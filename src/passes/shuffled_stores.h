#pragma once

#include "passes/stages.h"

// A shuffle moves each element of a tensor once: a pixel shuffle, a partition into windows, a roll.
// It costs nothing if what makes the tensor stores it in the new order.
namespace dynotune::passes {

/// The product that `load` reads, with `map` as its epilogue, if that reads a shuffle of it and the
/// product can still store vectors. `map` must be its only reader.
std::optional<Stage> as_epilogue_of(const Stages& stages, const Stage& map, const ir::Expr& load,
                                    const Target& target);

/// Keeps a shuffle that a product could not read in place from being inlined into that product, so
/// that the stage before it joins it instead.
void keep_shuffles(Stages& stages, const Target& target, Choices& choices);

/// A product takes over pointwise work on a shuffle of its result, and stores to the new places.
void store_shuffled(Stages& stages, const Target& target, Choices& choices);

}  // namespace dynotune::passes
