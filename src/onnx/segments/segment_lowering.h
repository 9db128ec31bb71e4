#pragma once

#include "onnx/lowering.h"
#include "onnx/segments/tensor_links.h"

namespace dynotune::onnx {

/// Lowers the segment that a Binding is for; see onnx/segments/waits.h. The segments before it are
/// lowered too, for their shapes. What they hand over then takes the place of their results, and
/// the passes drop their nodes.
class SegmentLowering {
 public:
  struct Stop {
    std::set<Slot> sizes;
    /// Why a node could not be lowered without them.
    std::string cause;
  };

  /// `lowering` has the model's inputs bound. All three outlive this.
  SegmentLowering(const Block& main, const Binding& binding, Lowering& lowering);

  /// Lowers all that the model's outputs still need, unless a node needs sizes read first.
  std::optional<Stop> run_to_end();
  /// Instead of that: lowers only what the sizes need, and adds the outputs that are handed over.
  void end_at(const Stop& stop);

 private:
  const TensorLinks& links();
  std::vector<const Call*> calls_behind(const std::vector<Slot>& wanted);
  void run(const Call& call);
  void pass_wait(const std::vector<std::string>& names);
  ir::Value held_input(const std::string& name, ir::Value original);
  ir::Value size_as_read(const std::string& name, ir::Value original);
  bool can_be_held(Slot slot);

  const Block& main_;
  const Binding& binding_;
  Lowering& lowering_;
  /// Only a model that waits needs them.
  std::optional<TensorLinks> links_;
  /// What earlier segments have handed over.
  std::map<Slot, ir::Value> given_;
  /// The calls that drew random numbers.
  std::set<const Call*> drawing_;
};

}  // namespace dynotune::onnx
