#pragma once

#include "ort_provider/known_inputs.h"
#include "ort_provider/options.h"

namespace dynotune::ort {

/// Why one engine cannot run all of `graph`, with its branches and the sizes that depend on data.
/// Empty if one can.
std::string obstacle_to_one_engine(const OrtGraph* graph, const KnownInputs& known,
                                   const Options& options);

}  // namespace dynotune::ort
