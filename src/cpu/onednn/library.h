#pragma once

#include <string>

#include "cpu/steps/call.h"

// oneDNN lives in a module. What goes between the two is a step's parameters:
//   "operation": "matmul" or "conv", with "strides", "dilations", "pads_before" and "pads_after"
//   "source", "weights", "result" and optionally "bias" and "residual": each has "shape",
//   "strides",
//     "offset", and the "argument" that it lies in; grouped weights have the group as their first
//     axis
//   "codes": if present, the source's type; the weights are then int8, and the result int32
//   "packed": the weights are in the layout that oneDNN prefers
//   "activation": a name, or empty
//   "operations": how much work it is, as Team counts it
//   "packs": the step writes those packed weights, to the argument "result", and does nothing else
namespace dynotune::cpu {

inline constexpr std::string_view kOneDnnStep = "onednn";

class OneDnn {
 public:
  virtual ~OneDnn() = default;
  /// With the instructions that it found, which decide how it packs weights.
  virtual std::string version() const = 0;
  /// Without VNNI, its sums of codes saturate at 16 bits on the way.
  virtual bool sums_codes_exactly() const = 0;
  /// Throws Error where oneDNN has no implementation.
  virtual size_t packed_bytes(const Json& parameters) const = 0;
  virtual std::unique_ptr<Call> make_call(const Plan& plan, const Step& step,
                                          const Team& team) const = 0;
};

/// Loads it on first use. Throws Error if it is missing.
const OneDnn& onednn();
bool has_onednn();

}  // namespace dynotune::cpu
