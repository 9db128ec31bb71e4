#pragma once

#include "region/program.h"
#include "route/choices.h"

namespace dynotune::passes {

/// Drops each layer or RMS norm that lies between products, and gives them its work.
void fold_norms(Program& program, Choices& choices);

}  // namespace dynotune::passes
