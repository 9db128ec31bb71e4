#include "onnx/model.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/snapshot.h"
#include "onnx/carried.h"
#include "onnx/lowering.h"
#include "onnx/operators.h"
#include "onnx/ranges/computed_sizes.h"
#include "onnx/resolved_model.h"
#include "onnx/segments/segment_lowering.h"
#include "onnx/segments/waits.h"

namespace dynotune::onnx {
namespace {

class ImportedModel final : public Model {
 public:
  explicit ImportedModel(const DocumentSource& source)
      : document_(read_document(source)), resolved_(resolve(document_)) {
    const std::vector<bool> needed = order_calls(resolved_);
    std::vector<std::string> faults;
    std::vector<Slot> kept;
    for (size_t k = 0; k < needed.size(); ++k) {
      if (document_.is_cut && !needed[k]) continue;
      const Declaration& input = document_.graph.inputs[k];
      if (input.spec.name.empty()) fail<InputError>("an input has no name");
      if (is_handed_over(input.spec.name))
        fail<InputError>("the name of input '{}' is reserved", input.spec.name);
      if (!input.has_type) {
        faults.push_back(
            fmt::format("{} (input '{}')",
                        input.unsupported.empty() ? "tensor with no type" : input.unsupported,
                        input.spec.name));
      }
      inputs_.push_back(input.spec);
      kept.push_back(resolved_.main.inputs[k]);
    }
    resolved_.main.inputs = kept;
    declare_outputs(faults);
    require_supported(resolved_, std::move(faults));

    const std::vector<bool> feeds = slots_feeding_shapes(resolved_, document_.graph);
    for (size_t k = 0; k < kept.size(); ++k) inputs_[k].feeds_shape = feeds[kept[k]];
    if (document_.opsets[""] > kNewestOpset && !source.weights) {
      log_warning("the model has opset {}; its operators are read as in opset {}, the newest known",
                  document_.opsets[""], kNewestOpset);
    }
  }

  const std::vector<TensorSpec>& inputs() const override { return inputs_; }
  const std::vector<TensorSpec>& outputs() const override { return outputs_; }
  std::string structure() const override { return document_.structure; }
  const std::vector<Tensor>& weights() const override { return document_.weights; }

  std::vector<fs::path> external_files() const override { return document_.external_files; }

  ir::Graph lower(const Binding& binding) const override {
    Lowering lowering(resolved_);
    if (const auto stop = start(binding, lowering).run_to_end()) return lower_until(*stop, binding);
    const std::vector<ir::Value> results = lowering.results_of(resolved_.main);

    std::map<std::string_view, int> carried_by_output;
    for (int k = 0; k < std::ssize(inputs_); ++k) {
      for (const auto* pairs : {&binding.aliases, &binding.states}) {
        if (pairs->contains(inputs_[k].name)) carried_by_output[pairs->at(inputs_[k].name)] = k;
      }
    }
    std::set<std::string_view> added;
    for (size_t k = 0; k < results.size(); ++k) {
      const Declaration& declared = document_.graph.outputs[k];
      if (lowering.sequence_of(results[k]) != nullptr) {
        fail<InputError>("output '{}' is a sequence, which is not supported", declared.spec.name);
      }
      if (lowering.has_four_bits(results[k]))
        fail<InputError>("output '{}' has four bits, which is not supported", declared.spec.name);
      const DType type = lowering.graph.type(results[k]);
      if (declared.has_type && declared.spec.type != type) {
        fail<InputError>("output '{}' is declared as {}, but the model computes {}",
                         declared.spec.name, name_of(declared.spec.type), name_of(type));
      }
      if (is_handed_over(declared.spec.name))
        fail<InputError>("the name of output '{}' is reserved", declared.spec.name);
      if (!added.insert(declared.spec.name).second) continue;
      if (const auto input = carried_by_output.find(declared.spec.name);
          input != carried_by_output.end()) {
        add_next_value(lowering, input->second, declared.spec.name, results[k]);
        continue;
      }
      lowering.graph.add_output(lowering.dense_output(declared.spec.name, results[k]));
    }
    add_built_in_states(lowering);
    return with_computed_sizes_loaded(lowering);
  }

 private:
  SegmentLowering start(const Binding& binding, Lowering& lowering) const {
    for (const RangedDimension& each : binding.ranges)
      lowering.graph.extents.push_back(each.extent);
    for (size_t k = 0; k < inputs_.size(); ++k)
      lowering.rebind(resolved_.main.inputs[k], bind(inputs_[k], binding, lowering));
    return {resolved_.main, binding, lowering};
  }

  ir::Graph lower_until(const SegmentLowering::Stop& stop, const Binding& binding) const {
    if (!binding.states.empty())
      fail<InputError>("{}; and a model with state cannot wait for a size", stop.cause);
    // Callers know the outputs' shapes of such a model beforehand, and must for every request.
    if (binding.waits.empty() && !binding.ranges.empty() && is_one_segment_when_least(binding))
      throw InputError(stop.cause);
    Lowering lowering(resolved_);
    start(binding, lowering).end_at(stop);
    add_built_in_states(lowering);
    return with_computed_sizes_loaded(lowering);
  }

  bool is_one_segment_when_least(Binding binding) const {
    for (const auto& [extent, axes] : std::exchange(binding.ranges, {})) {
      for (const auto& [name, axis] : axes) binding.shapes[name][axis] = extent.range.low;
    }
    try {
      Lowering lowering(resolved_);
      return !start(binding, lowering).run_to_end();
    } catch (const InputError&) {
      return false;
    }
  }

  void declare_outputs(std::vector<std::string>& faults) {
    if (document_.graph.outputs.empty()) fail<InputError>("it has no outputs");
    std::set<std::string_view> seen;
    for (const Declaration& output : document_.graph.outputs) {
      if (!output.unsupported.empty()) {
        faults.push_back(fmt::format("{} (output '{}')", output.unsupported, output.spec.name));
      }
      if (seen.insert(output.spec.name).second) outputs_.push_back(output.spec);
    }
  }

  static ir::Value bind(const TensorSpec& input, const Binding& binding, Lowering& lowering) {
    const auto shape = binding.shapes.find(input.name);
    if (shape != binding.shapes.end()) require_allowed_shape(input, shape->second);
    const TrueShape sizes = shape_in(binding, input.name);
    const bool is_state = binding.states.contains(input.name);
    const ir::Value value = lowering.ranges.set(
        lowering.graph.input(input.name, input.type, shape->second,
                             is_ranged(sizes) ? sizes_of(sizes) : ir::Index(), is_state),
        sizes);
    if (is_state || binding.aliases.contains(input.name)) lowering.carried[value] = is_state;
    if (!input.feeds_shape) return value;
    if (is_ranged(sizes))
      fail<InputError>("input '{}' decides a shape or a branch by its elements", input.name);
    const auto given = binding.values.find(input.name);
    if (given == binding.values.end() || given->second.shape() != shape->second) {
      fail<InputError>("input '{}' decides a shape or a branch, so give its values with --inputs",
                       input.name);
    }
    lowering.planning.set_known(value, given->second.converted(input.type));
    return value;
  }

  Document document_;
  ResolvedModel resolved_;
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
};

}  // namespace

std::string to_string(const std::vector<Dimension>& dimensions) {
  std::vector<std::string> parts;
  parts.reserve(dimensions.size());
  for (const auto& [size, name] : dimensions) {
    parts.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

void require_allowed_shape(const TensorSpec& input, const Shape& shape) {
  const auto allows = [](const Dimension& dimension, std::int64_t size) {
    return dimension.size.value_or(size) == size;
  };
  if (input.dimensions && !std::ranges::equal(*input.dimensions, shape, allows)) {
    fail<InputError>("input '{}' must have shape {}, but [{}] was given", input.name,
                     to_string(*input.dimensions), fmt::join(shape, ", "));
  }
  try {
    element_count(shape);
  } catch (const InputError& error) {
    fail<InputError>("input '{}': {}", input.name, error.what());
  }
}

std::shared_ptr<const Model> Model::load(const fs::path& path,
                                         const std::vector<std::string>& output_tensors,
                                         const Json& operators) {
  DocumentSource source{.bytes = snapshot_file(path), .output_tensors = output_tensors};
  source.operators = operators;
  // In a download cache the model and its data are both links into another folder.
  std::error_code error;
  for (const fs::path& folder : {fs::canonical(fs::absolute(path).parent_path(), error),
                                 fs::canonical(path, error).parent_path()}) {
    if (!folder.empty()) source.folders.push_back(folder);
  }
  try {
    return std::make_shared<const ImportedModel>(source);
  } catch (const InputError& fault) {
    fail<InputError>("cannot load '{}': {}", path.string(), fault.what());
  }
}

std::shared_ptr<const Model> Model::parse(SharedBytes bytes, const fs::path& folder,
                                          const Json& operators) {
  DocumentSource source{.bytes = std::move(bytes)};
  source.operators = operators;
  std::error_code error;
  if (fs::path real = fs::canonical(folder, error); !error) source.folders = {std::move(real)};
  try {
    return std::make_shared<const ImportedModel>(source);
  } catch (const InputError& fault) {
    fail<InputError>("cannot load the model: {}", fault.what());
  }
}

std::shared_ptr<const Model> model_of(const DocumentSource& source) {
  return std::make_shared<const ImportedModel>(source);
}

std::shared_ptr<const Model> Model::assemble(std::string_view structure,
                                             std::vector<SharedBytes> weights,
                                             const Json& operators) {
  DocumentSource source{.bytes = {.view = structure}, .weights = std::move(weights)};
  source.operators = operators;
  return model_of(source);
}

}  // namespace dynotune::onnx
