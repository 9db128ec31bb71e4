#pragma once

#include "onnx/model.h"

namespace dynotune {

/// Where the shapes to build for, and the samples to run, come from.
struct SampleSources {
  struct Files {
    fs::path inputs;
    /// May be empty.
    fs::path reference;
  };
  std::vector<Files> files;
  /// Each entry gives the shapes of some inputs; the model's declarations supply the rest.
  std::vector<std::map<std::string, Shape>> shapes;
  /// Sizes for named dimensions. Every combination is a shape to build for.
  std::map<std::string, std::vector<std::int64_t>> dimensions;
  /// Ranges of named dimensions: every size in one is served.
  std::map<std::string, ir::Range> ranges;
  /// Refuse a dimension that cannot take its range.
  bool strict_ranges = false;

  /// `NAME=1x3x224x224`. Naming an input again starts another entry. Throws InputError.
  void add_shape(const std::string& text);
  /// `NAME=32,64,128`, `NAME=1..512`, or a list of both. Throws InputError.
  void add_dimension(const std::string& text);
  bool empty() const {
    return files.empty() && shapes.empty() && dimensions.empty() && ranges.empty();
  }
};

struct Sample {
  TensorMap inputs;
  /// Empty if the user gave none.
  TensorMap reference;
  bool is_generated = false;
  /// If it lies in a range and gets no plan of its own: the binding of the plan that serves it.
  std::optional<onnx::Binding> served_by;
  /// For a model with state: it is the step after the sample before it.
  bool continues = false;
  /// More to build: the segments after a wait, for the ranges that their sizes were given.
  std::vector<onnx::Binding> later;
};

/// Takes out the ranges that are of no input's dimension, and so may be of a size that the model
/// waits for.
std::map<std::string, ir::Range> take_other_ranges(const onnx::Model& model,
                                                   SampleSources& sources);

/// The shape of every input, as onnx::input_shapes gives it, but with `sizes` overriding `shapes`.
std::map<std::string, Shape> with_dimensions(const onnx::Model& model,
                                             std::map<std::string, Shape> shapes,
                                             const std::map<std::string, std::int64_t>& sizes);

/// For a model with state they are one sequence.
std::vector<Sample> read_samples(const onnx::Model& model, const SampleSources::Files& files);

/// `given` and the files' samples, then a generated one for each other shape and for each plan of a
/// range that has none; with no sources, one in the shapes that the model declares. With state,
/// those of `given` that are plain are one sequence.
std::vector<Sample> gather_samples(const onnx::Model& model, const SampleSources& sources,
                                   std::vector<Sample> given = {});

/// Covers `whole` with plans, and gives each its real samples or a generated one. Exact shapes that
/// were asked for, which are the generated samples so far, keep their own plans.
void add_range(const onnx::Model& model, const onnx::Binding& whole, bool is_strict,
               std::vector<Sample>& samples);

/// Whether that sample is neither the first nor the last step of its sequence.
inline bool is_inner_step(const std::vector<Sample>& samples, size_t number) {
  return samples[number].continues && number + 1 < samples.size() && samples[number + 1].continues;
}

/// Drops the samples that only stand for a range's plans, but for one if there is no other.
void drop_range_samples(std::vector<Sample>& samples);

/// What to build for `sample`.
onnx::Binding binding_to_build(const onnx::Model& model, const Sample& sample);
/// What to build, with nothing else to go by, so that `inputs` can run.
onnx::Binding binding_to_build(const onnx::Model& model, const TensorMap& inputs);
/// The distinct ones of `samples`, in order, and then their later ones.
std::vector<onnx::Binding> bindings_of(const onnx::Model& model,
                                       const std::vector<Sample>& samples);

/// Generated inputs for a binding, with the values that it fixes and typical sizes for its ranges.
TensorMap inputs_for(const onnx::Model& model, const onnx::Binding& binding);

}  // namespace dynotune
