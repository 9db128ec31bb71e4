#pragma once

#include "region/program.h"
#include "route/choices.h"

namespace dynotune::passes {

/// A convolution of an image whose pixels were repeated reads the small image instead.
void convolve_at_low_resolution(Program& program, Choices& choices);

}  // namespace dynotune::passes
