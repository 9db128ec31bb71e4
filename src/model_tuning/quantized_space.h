#pragma once

#include "model_tuning/samples.h"
#include "model_tuning/survey.h"

namespace dynotune::model_tuning {

/// One site in eight bits adds an error of up to about 0.008, so a tighter limit has room for too
/// few.
inline constexpr double kLeastBoundForQuantizing = 0.015;

/// The searched samples that calibrate: the first half. The rest judge a route's scales.
std::vector<Sample> calibration_samples(const std::vector<Case>& cases);

/// No first build quantises. So this adds the knobs that say how to, or else takes the integer
/// precisions out, where the limit or the samples do not allow them.
void settle_integer_precisions(Survey& survey, const std::vector<Case>& cases, double error_bound);

}  // namespace dynotune::model_tuning
