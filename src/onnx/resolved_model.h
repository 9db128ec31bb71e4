#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/document.h"

// A Document made ready to lower: functions inlined, names resolved, and only the needed nodes
// kept, in an order that runs. It points into its Document.
namespace dynotune::onnx {

struct Operator;
struct Call;

/// A tensor's number, unique in its ResolvedModel.
using Slot = int;
/// An optional input or output that is left out.
inline constexpr Slot kAbsent = -1;

struct Block {
  std::string name;  ///< of the attribute that holds it
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Call> calls;
};

struct Call {
  std::string name;  ///< unique in the ResolvedModel
  std::string op;    ///< with its domain, unless that is ONNX's own
  const Operator* definition = nullptr;
  std::int64_t opset = 0;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::map<std::string_view, const Attribute*> attributes;
  std::vector<Block> blocks;
  /// Only of a custom operator, which need not have a kernel.
  const Function* reference = nullptr;
  std::shared_ptr<const CustomKernel> kernel;
};

struct ResolvedModel {
  Block main;
  std::vector<std::string> tensor_names;  ///< by Slot
};

/// Inlines functions and resolves names, in the file's order.
ResolvedModel resolve(const Document& document);

/// Drops what no output needs and orders the rest. Returns which inputs of the main block are
/// needed. Throws InputError for a cycle, or a tensor that nothing gives.
std::vector<bool> order_calls(ResolvedModel& resolved);

/// Throws one InputError that lists everything in `resolved` that cannot be lowered.
void require_supported(const ResolvedModel& resolved, std::vector<std::string> other_faults);

/// For each Slot, whether its elements must be known when planning.
std::vector<bool> slots_feeding_shapes(const ResolvedModel& resolved, const Body& declared);

}  // namespace dynotune::onnx
