#pragma once

#include "onnx/model.h"

// A node may need, when it is planned, what only a run can tell: a length with no bound, say. The
// model then runs as a list of segments, each with plans of its own. All but the last end in a
// wait: the host reads the sizes, and picks the next plan by them.
namespace dynotune::onnx {

/// Starts the name of an output that the host reads. In the Bindings that follow, that name has the
/// output's elements as its shape, so they can take ranges; or else among their values.
inline constexpr std::string_view kSizePrefix = "#size:";
/// Starts the name of an output that stays on the device, as an input of every later segment.
inline constexpr std::string_view kHeldPrefix = "#held:";
/// Starts the origin of a requirement that always holds, and says why a segment ends in a wait.
inline constexpr std::string_view kWaitPrefix = "#wait:";

inline bool is_size(std::string_view name) { return name.starts_with(kSizePrefix); }
inline bool is_held(std::string_view name) { return name.starts_with(kHeldPrefix); }
inline bool is_handed_over(std::string_view name) { return is_size(name) || is_held(name); }

/// The outputs that `graph` hands over, as Binding::waits lists them. Empty for a last segment.
std::vector<std::string> handed_over(const ir::Graph& graph);
/// From the requirements of a graph or a plan. Empty for a last segment.
std::string cause_of_wait(const std::vector<ir::Requirement>& requirements);

/// The names of the sizes that were read before the segment of `binding`.
std::vector<std::string> sizes_read(const Binding& binding);
/// What users call one element of a size, as they name any other dimension.
std::string dimension_of_size(std::string_view name, size_t element);
/// Gives the size `name` of `binding` the elements of `read`.
void set_size(Binding& binding, const std::string& name, const Tensor& read);

}  // namespace dynotune::onnx
