#pragma once

#include "passes/stages.h"

namespace dynotune::passes {

inline constexpr const char* kInPlaceKnob = "concat:in_place";

/// Keeps a growing concatenation, such as a dense block's, from being inlined: in place it costs
/// nothing, and its readers then load once where they would select among many loads.
void keep_chains(Stages& stages, const Target& target, Choices& choices);

/// Stores the parts of each concatenation straight in it, where their other readers find them too.
void place_parts(Stages& stages, const Target& target, Choices& choices);

}  // namespace dynotune::passes
