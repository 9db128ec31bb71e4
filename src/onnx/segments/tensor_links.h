#pragma once

#include <functional>
#include <set>

#include "onnx/resolved_model.h"

namespace dynotune::onnx {

/// Which call of a model's main block gives each tensor, and which tensors each call reads.
class TensorLinks {
 public:
  explicit TensorLinks(const Block& main);

  /// Null for a model's input, and for a tensor of a subgraph.
  const Call* producer(Slot slot) const;
  /// After its node, since tensors' own names repeat where functions are inlined.
  const std::string& name(Slot slot) const { return names_.at(slot); }
  /// Throws InputError if no tensor has that name.
  Slot named(std::string_view name) const;

  /// The calls that `wanted` come from, in order, but for those behind a tensor that `is_given`.
  std::vector<const Call*> calls_behind(std::vector<Slot> wanted,
                                        const std::function<bool(Slot)>& is_given) const;

 private:
  std::map<Slot, const Call*> producers_;
  std::map<Slot, std::string> names_;
  std::map<std::string, Slot, std::less<>> slots_;
};

/// The tensors that `call`, or a call in one of its subgraphs, reads when planning.
std::vector<Slot> planned_slots(const Call& call);

}  // namespace dynotune::onnx
