#pragma once

#include "region/program.h"
#include "route/choices.h"

namespace dynotune::passes {

/// Whether a product at `site`, in that precision, takes a gate after it into its epilogue.
bool joins_gates(Precision precision, const std::string& site, const Choices& choices);

/// Gates, recurrent cells and rotary embeddings become the epilogues of the products before them.
void join_columns(Program& program, Choices& choices);

}  // namespace dynotune::passes
