#pragma once

#include "passes/program.h"
#include "route/choices.h"

namespace dynotune::passes {

/// Each pointwise map of one loop nest's result becomes that nest's Kernel::second.
void add_second_stores(Program& program, Choices& choices);

}  // namespace dynotune::passes
