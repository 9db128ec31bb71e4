#pragma once

#include "region/custom_region.h"
#include "region/target.h"
#include "route/choices.h"

// A user's kernel takes dense tensors of the model's types, as a caller does. So the graph is cut
// open around it: its inputs become outputs of the graph, and its results inputs. The passes then
// fuse up to those ports and know nothing of the kernel, and a last one closes each gap.
namespace dynotune::passes {

/// Ends the remark on a call that keeps its reference for want of a device.
inline constexpr std::string_view kUncheckedKernel =
    "its kernel cannot be checked without the GPU; the route -custom:kernel=trusted takes it as it "
    "is";

using CustomCalls = std::vector<std::shared_ptr<const CustomCall>>;

/// `route`, but taking kernels where there is no device to check them on.
Route trusting_kernels(const Route& route);

/// Returns the calls whose ports now end the graph's own. Any other keeps its reference.
CustomCalls cut_custom_calls(ir::Graph& graph, const Target& target, Choices& choices,
                             std::vector<std::string>& remarks);

/// Turns the ports of `calls` into buffers, with a region for each call between them.
void join_custom_calls(Program& program, const CustomCalls& calls, const Target& target);

}  // namespace dynotune::passes
