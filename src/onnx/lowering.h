#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "onnx/planning.h"
#include "onnx/ranges/ranges.h"
#include "onnx/resolved_model.h"

namespace dynotune::onnx {

class Node;

/// Turns a ResolvedModel into a graph for one set of shapes.
class Lowering {
 public:
  explicit Lowering(const ResolvedModel& resolved) : Lowering(resolved.tensor_names.size()) {}
  explicit Lowering(size_t slots) : values_(slots) {}

  size_t slot_count() const { return values_.size(); }

  /// Lowers `block` on `arguments`, and gives its outputs. A loop's body is run many times.
  std::vector<ir::Value> run(const Block& block, const std::vector<ir::Value>& arguments);
  /// Throws an InputError that names the node.
  void run(const Call& call);
  /// Of a block whose calls have been run.
  std::vector<ir::Value> results_of(const Block& block) const;

  std::optional<ir::Value> value_of(Slot slot) const;
  /// For the nodes that follow, `value`, which has the same elements, stands for the slot's.
  void rebind(Slot slot, ir::Value value) { values_[slot] = value; }
  ir::Value constant(const Literal& literal);
  /// An int4 or uint4 constant has an eight-bit type here, so few operators may take it.
  bool has_four_bits(ir::Value value) const { return four_bit_values_.contains(value); }

  /// A value that only stands for the sequence of `tensors`.
  ir::Value make_sequence(std::vector<ir::Value> tensors);
  /// Null for a tensor.
  const std::vector<ir::Value>* sequence_of(ir::Value value) const;

  /// `value` as the caller gets it: with no padding between its elements, but for an axis whose
  /// size depends on data, which keeps its room.
  ir::Output dense_output(const std::string& name, ir::Value value);

  ir::Graph graph;
  Ranges ranges{graph};
  Planning planning{graph};
  /// The inputs whose memory an output takes over, and their updates. True for a context's own.
  std::map<ir::Value, bool> carried;
  /// The input for ir::kNoiseState, once a node has drawn from it, and how many have.
  std::optional<ir::Value> noise;
  std::uint64_t noise_draws = 0;

 private:
  void lower(const Call& call);
  /// Gives the node's results.
  std::vector<ir::Value> lower_over_ranges(const Call& call, Node& node);
  void count_work();

  std::vector<std::optional<ir::Value>> values_;
  std::map<ir::Value, std::vector<ir::Value>> sequences_;
  size_t sequence_entries_ = 0;
  std::map<int, ir::Value> weights_;
  std::set<ir::Value> four_bit_values_;
  int work_ = 0;
};

/// The sizes that `binding` gives `name`, with an extent for each that has a range.
TrueShape shape_in(const Binding& binding, const std::string& name);

}  // namespace dynotune::onnx
