#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "region/program.h"

namespace dynotune {

using ir::Argument;

/// One kernel or library call. It is plain data, so a plan saves and loads whole.
struct Step {
  /// Tells the back end how to run it. kKernelStep is generated code, and only that may touch the
  /// caller's memory; for any other kind, the plan copies through a buffer of its own.
  std::string kind;
  /// The back end's own. Equal kinds and parameters must mean equal work.
  Json parameters;
  /// The key of its machine code, if it has any.
  std::string code;
  /// Each buffer that it touches, a workspace too, once.
  std::vector<Argument> arguments;

  // Filled in by the planner.
  std::vector<int> after;  ///< the steps that it waits for
  std::string site;
  std::string summary;
  std::string tactic;
  std::string precision;
  std::vector<std::string> origins;
  double flops = 0;
};

inline constexpr std::string_view kKernelStep = "kernel";

/// A route compiled for one set of input shapes.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ir::Buffer> buffers;
  /// Where each scratch buffer starts in the arena; 0 for the others.
  std::vector<std::int64_t> offsets;
  std::int64_t arena_bytes = 0;
  /// Run when the plan is loaded; each writes one derived buffer.
  std::vector<Step> setup;
  /// Run for every inference. Their order respects `after`.
  std::vector<Step> steps;
  /// Machine code by key.
  std::map<std::string, SharedBytes> code;
  /// The back end's choices for the plan as a whole.
  Json settings = Json::object();
  std::vector<std::string> remarks;
  /// Of the extents, if it has any.
  std::vector<ir::Requirement> requirements;
  /// As a Program's.
  std::vector<Port> states;
  /// As a Program's. `offsets` and each step's `after` already follow from them.
  Aliases aliases;

  /// Equal for plans that do the same work in the same way.
  std::string fingerprint() const;
  /// Of the constants that its steps read.
  size_t constant_bytes() const;
  /// Of the arena, the inputs, the outputs and the states: what each context adds.
  size_t context_bytes() const;
  /// The size of the buffers that `step` touches; a gather from a table counts as its result, and a
  /// state as its capacity.
  double bytes_moved(const Step& step) const;
};

/// `ports` with their shapes for one request.
std::vector<Port> at_true_sizes(std::vector<Port> ports, const std::vector<std::int64_t>& extents);

/// The elements are binary, so these, and plans, are stored as CBOR and not as text.
Json tensor_to_json(const Tensor& tensor);
Tensor tensor_from_json(const Json& json);

/// All but the machine code, whose keys it lists.
Json plan_to_json(const Plan& plan);
/// Throws InputError if the plan refers to something that it does not have.
Plan plan_from_json(const Json& json, const std::map<std::string, SharedBytes>& code);

}  // namespace dynotune
