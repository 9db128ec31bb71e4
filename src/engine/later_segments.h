#pragma once

#include "engine/compiler.h"
#include "engine/samples.h"

// Which plans a build makes for the segments after a wait; see onnx/segments/waits.h.
namespace dynotune {

/// As neighbourhood(), for any segment. A size that the host has read is expected to vary.
onnx::Binding segment_neighbourhood(const onnx::Model& model, const onnx::Binding& request,
                                    std::vector<onnx::Binding> known);

/// Bindings that hold every size of `ranges`, which names dimensions that a wait reads, after each
/// of `first`. Throws InputError for any other name. Empty if the model never waits.
std::vector<onnx::Binding> cover_sizes(const onnx::Model& model,
                                       const std::vector<onnx::Binding>& first,
                                       const std::map<std::string, ir::Range>& ranges,
                                       bool is_strict);

bool has_waits(const EngineImage& image);

/// The bindings that `image` lacks for the later segments of the real `samples`, or else of the
/// first. Only a run can tell them, which for a device that only compiles is on the CPU.
std::vector<onnx::Binding> later_bindings(const Compiler& compiler, const EngineImage& image,
                                          const std::vector<Sample>& samples);
/// `image`, which `compiler` made, with plans for those.
EngineImage with_later_segments(Compiler& compiler, EngineImage image,
                                const std::vector<Sample>& samples);

/// The model's outputs. A size that only a run can tell is -1.
std::vector<Port> open_outputs(const EngineImage& image);

}  // namespace dynotune
