#include "ort_provider/known_inputs.h"

#include <algorithm>

#include "engine/shape_ranges.h"
#include "onnx/samples.h"

namespace dynotune::ort {
namespace {

std::vector<onnx::TensorSpec> specs_of(const Values& values) {
  std::vector<onnx::TensorSpec> specs;
  for (const OrtValueInfo* value : values) {
    if (auto spec = spec_of(value)) specs.push_back(std::move(*spec));
  }
  return specs;
}

/// A model's inputs and outputs alone, which is all that reading samples needs.
class Signature : public onnx::Model {
 public:
  explicit Signature(const OrtGraph* graph) : outputs_(specs_of(outputs_of(graph))) {
    Values required = inputs_of(graph);
    std::erase_if(required, [](const OrtValueInfo* value) {
      return !get(api().ValueInfo_IsRequiredGraphInput, value);
    });
    inputs_ = specs_of(required);
  }

  const std::vector<onnx::TensorSpec>& inputs() const override { return inputs_; }
  const std::vector<onnx::TensorSpec>& outputs() const override { return outputs_; }
  std::string structure() const override { return {}; }
  const std::vector<Tensor>& weights() const override { return weights_; }
  ir::Graph lower(const onnx::Binding& /*binding*/) const override {
    fail<InternalError>("internal error: a signature has no nodes");
  }

 private:
  std::vector<onnx::TensorSpec> inputs_;
  std::vector<onnx::TensorSpec> outputs_;
  std::vector<Tensor> weights_;
};

TensorMap only(const TensorMap& tensors, const std::vector<onnx::TensorSpec>& wanted) {
  TensorMap kept;
  for (const onnx::TensorSpec& spec : wanted) {
    if (tensors.contains(spec.name)) kept[spec.name] = tensors.at(spec.name);
  }
  return kept;
}

}  // namespace

Tensor filled_with(int value, DType type, const Shape& shape) {
  Tensor tensor(DType::i64, shape);
  for (std::int64_t k = 0; k < tensor.count(); ++k) tensor.set_integer(k, value);
  return tensor.converted(type);
}

KnownInputs::KnownInputs(const OrtGraph* graph, SampleSources sources) {
  const Signature signature(graph);
  inputs_ = signature.inputs();
  later_ranges_ = take_other_ranges(signature, sources);
  if (!sources.files.empty()) {
    for (Sample& sample : gather_samples(signature, {.files = sources.files}))
      cases_.push_back({onnx::binding_of(signature, sample.inputs).shapes, std::move(sample)});
  }
  for (const auto& shapes : sources.shapes)
    cases_.push_back({onnx::input_shapes(signature, shapes)});
  if (!sources.dimensions.empty()) {
    fail<InputError>(
        "the option 'dims' takes ranges, such as {}=1..512; 'shapes' gives exact sizes",
        sources.dimensions.begin()->first);
  }
  for (const auto end : {&ir::Range::low, &ir::Range::high}) {
    if (sources.ranges.empty()) break;
    std::map<std::string, std::int64_t> sizes;
    for (const auto& [name, range] : sources.ranges) sizes[name] = range.*end;
    const Case first = cases_.empty() ? Case() : cases_[0];
    ends_.push_back({with_dimensions(signature, first.shapes, sizes), first.sample});
  }
  if (cases_.empty()) cases_.emplace_back();
}

std::optional<onnx::Binding> KnownInputs::shapes_for(const onnx::Model& part, const Case& known,
                                                     OpenSizes open) const {
  std::map<std::string, std::int64_t> named;
  for (const onnx::TensorSpec& input : inputs_) {
    if (!input.dimensions || !known.shapes.contains(input.name)) continue;
    for (size_t axis = 0; axis < input.dimensions->size(); ++axis)
      named[(*input.dimensions)[axis].name] = known.shapes.at(input.name)[axis];
  }
  named.erase("");

  onnx::Binding binding;
  for (const onnx::TensorSpec& input : part.inputs()) {
    Shape& shape = binding.shapes[input.name];
    if (known.shapes.contains(input.name)) {
      shape = known.shapes.at(input.name);
      continue;
    }
    if (!input.dimensions) return std::nullopt;
    for (const auto& [size, name] : *input.dimensions) {
      std::optional<std::int64_t> taken = size;
      if (!taken)
        taken = named.contains(name) ? named[name] : shape.empty() ? open.leading : open.other;
      if (!taken) return std::nullopt;
      if (!size && !name.empty()) named[name] = *taken;
      shape.push_back(*taken);
    }
  }
  return binding;
}

std::optional<onnx::Binding> KnownInputs::binding_for(const onnx::Model& part, const Case& known,
                                                      Guess guess) const {
  OpenSizes open;
  if (guess != Guess::none) open.leading = 1;
  if (guess == Guess::all) open.other = 1;
  std::optional<onnx::Binding> binding = shapes_for(part, known, open);
  for (const onnx::TensorSpec& input : part.inputs()) {
    if (!binding || !input.feeds_shape) continue;
    if (!known.sample.inputs.contains(input.name)) return std::nullopt;
    binding->values[input.name] = known.sample.inputs.at(input.name);
  }
  return binding;
}

std::vector<onnx::Binding> KnownInputs::probes_for(const onnx::Model& part, OpenSizes open) const {
  const Case& known = ends_.empty() ? cases_[0] : ends_[1];
  const std::optional<onnx::Binding> shapes = shapes_for(part, known, open);
  if (!shapes) return {};
  std::vector<onnx::Binding> probes(2, *shapes);
  bool has_flag = false;
  for (const onnx::TensorSpec& input : part.inputs()) {
    if (!input.feeds_shape) continue;
    const bool is_flag = input.type == DType::boolean;
    has_flag |= is_flag;
    const auto given = known.sample.inputs.find(input.name);
    for (const int flag : {0, 1}) {
      probes[flag].values[input.name] =
          given != known.sample.inputs.end() && !is_flag
              ? given->second
              : filled_with(is_flag ? flag : 1, input.type, shapes->shapes.at(input.name));
    }
  }
  probes.resize(has_flag ? 2 : 1);
  return probes;
}

std::vector<onnx::Binding> KnownInputs::bindings_for(const onnx::Model& part, Guess guess) const {
  std::vector<onnx::Binding> bindings;
  for (const Case& known : cases_) {
    if (auto binding = binding_for(part, known, guess)) bindings.push_back(std::move(*binding));
  }
  return bindings;
}

std::optional<onnx::Binding> KnownInputs::range_for(const onnx::Model& part) const {
  if (ends_.empty()) return std::nullopt;
  const auto least = binding_for(part, ends_[0], Guess::none);
  const auto most = binding_for(part, ends_[1], Guess::none);
  return least && most ? std::optional(range_between(part, *least, *most)) : std::nullopt;
}

std::vector<Sample> KnownInputs::samples_for(const onnx::Model& part, Guess guess) const {
  std::vector<Sample> samples;
  for (const Case& known : cases_) {
    const auto binding = binding_for(part, known, guess);
    if (!binding) continue;
    Sample sample{only(known.sample.inputs, part.inputs()),
                  only(known.sample.reference, part.outputs())};
    if (sample.inputs.size() < part.inputs().size())
      sample = {.inputs = inputs_for(part, *binding), .is_generated = true};
    // With an output that the reference lacks, the part's own exact results are the better check.
    const auto is_unchecked = [&](const onnx::TensorSpec& output) {
      return !sample.reference.contains(output.name);
    };
    if (std::ranges::any_of(part.outputs(), is_unchecked)) sample.reference.clear();
    samples.push_back(std::move(sample));
  }
  return samples;
}

}  // namespace dynotune::ort
