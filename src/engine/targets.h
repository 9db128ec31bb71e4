#pragma once

#include "engine/compiler.h"
#include "engine/samples.h"

// Plans for devices that need not be present. A target is a GPU's profile, such as sm_86, a
// file of one card's fitted costs, or cpu.
namespace dynotune {

/// The distinct targets in texts such as "sm_86,sm_89". Throws InputError for an unknown one.
std::vector<std::string> parse_targets(const std::vector<std::string>& texts);

std::shared_ptr<Backend> open_target(const std::string& target);

/// `route` with each precision that `device` lacks replaced by the next wider one, with a notice.
Route carried_over(const Route& route, const std::vector<Precision>& offered,
                   const std::string& device);

/// One image with plans for all of `targets`, calibrated on `samples` if `route` needs that.
EngineImage build_for_targets(const std::shared_ptr<const onnx::Model>& model,
                              const std::vector<Sample>& samples, const Route& route,
                              const std::vector<std::string>& targets);

/// Adds plans for each target that `image` has none for, or that has costs of its own, by `route`
/// and with its calibration.
void add_targets(EngineImage& image, const Route& route, const std::vector<std::string>& targets);

/// As build_for_samples, with plans for `targets` too. What only they can do, such as fp8, is left
/// to them.
EngineImage build_with_targets(Compiler& compiler, const std::vector<Sample>& samples,
                               const Route& route, const std::vector<std::string>& targets);

}  // namespace dynotune
