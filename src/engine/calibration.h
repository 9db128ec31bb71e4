#pragma once

#include "engine/compiler.h"
#include "engine/samples.h"

namespace dynotune {

/// Runs the model on `samples` to see the activation of each site that could be quantised. For a
/// device that only compiles, it runs on the CPU.
Calibration calibrate(const Compiler& compiler, const std::vector<Sample>& samples, Detail detail);

bool needs_real_samples(const Route& route);
bool needs_calibration(const Route& route);
Detail detail_of(const Calibration& calibration);
/// Calibrates `compiler`, if `route` needs more than it has. Only fp8 makes do with made-up
/// samples.
void calibrate_for(const Route& route, Compiler& compiler, const std::vector<Sample>& samples);

/// Release 0.1.0 stored ranges of 1 for a device that only compiles. Such an engine has no samples
/// to measure again on, so its fp8 sites become fp16, with a warning, and its plans are dropped.
void drop_invented_scales(EngineImage& image, const std::string& name);

/// How many of the first `samples` a build calibrates on. Under an integer precision the last
/// quarter of the real ones is left to check the engine with.
size_t calibrating_count(const Route& route, const std::vector<Sample>& samples);
/// As calibrate_for, with those.
void calibrate_build(const Route& route, Compiler& compiler, const std::vector<Sample>& samples);

/// A plan for each distinct shape of `samples`, calibrated on them if need be.
EngineImage build_for_samples(Compiler& compiler, const std::vector<Sample>& samples,
                              const Route& route);

}  // namespace dynotune
