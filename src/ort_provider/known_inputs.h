#pragma once

#include "engine/samples.h"
#include "ort_provider/graph_view.h"

namespace dynotune::ort {

/// Whether it is likely to have other elements in every run, unlike a flag, a count or a shape.
inline bool holds_data(const onnx::TensorSpec& input) {
  return input.dimensions && input.dimensions->size() > 1;
}

Tensor filled_with(int value, DType type, const Shape& shape);

/// What the options say of the whole model's inputs, and what follows for a part of the model.
class KnownInputs {
 public:
  /// Throws InputError for shapes or samples that do not fit the graph.
  KnownInputs(const OrtGraph* graph, SampleSources sources);

  /// How much to assume of a dynamic dimension that nothing settles: 1 for none, the first or all.
  enum class Guess { none, leading, all };

  /// What to assume of the first axis of an input, and of the others, where nothing settles them.
  struct OpenSizes {
    std::optional<std::int64_t> leading;
    std::optional<std::int64_t> other;
  };

  /// One for each shape or sample that settles every input of `part`.
  std::vector<onnx::Binding> bindings_for(const onnx::Model& part, Guess guess) const;
  /// Bindings to try `part` with. An input that decides a shape holds ones if no sample has it, and
  /// a flag takes both values. Empty if an input has no rank.
  std::vector<onnx::Binding> probes_for(const onnx::Model& part, OpenSizes open) const;
  /// The user's samples if `part` reads only inputs of the model, and otherwise generated ones.
  std::vector<Sample> samples_for(const onnx::Model& part, Guess guess) const;
  /// All the shapes that the option 'dims' allows `part`, if it settles each of its inputs.
  std::optional<onnx::Binding> range_for(const onnx::Model& part) const;
  /// The ranges of 'dims' that no input has, which may be of sizes that the model waits for.
  const std::map<std::string, ir::Range>& later_ranges() const { return later_ranges_; }

 private:
  struct Case {
    std::map<std::string, Shape> shapes;
    Sample sample;
  };

  std::optional<onnx::Binding> shapes_for(const onnx::Model& part, const Case& known,
                                          OpenSizes open) const;
  std::optional<onnx::Binding> binding_for(const onnx::Model& part, const Case& known,
                                           Guess guess) const;

  std::vector<onnx::TensorSpec> inputs_;
  /// At least one, which may be empty.
  std::vector<Case> cases_;
  /// The ends of the ranges, or nothing.
  std::vector<Case> ends_;
  std::map<std::string, ir::Range> later_ranges_;
};

}  // namespace dynotune::ort
