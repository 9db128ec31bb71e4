// Nodes that have been claimed cannot be given back, so a model is first lowered to its end. Where
// the shapes of its inputs or the sizes that it waits for are still open, that is with made-up
// ones.
#include "ort_provider/whole_model.h"

#include <algorithm>

#include "onnx/segments/waits.h"
#include "ort_provider/model_writer.h"

namespace dynotune::ort {
namespace {

void require_own_operators(const OrtGraph* graph, const Options& options) {
  for (const OrtNode* node : nodes_of(graph)) {
    const std::string op = operator_of(node);
    if (!options.has_operator(op)) fail<InputError>("Dynotune lacks {}", op);
    if (options.excluded_operators.contains(op)) fail<InputError>("{} is excluded", op);
    for (const auto& [name, inner] : subgraphs_of(node)) require_own_operators(inner, options);
  }
}

void require_own_types(const Values& values) {
  for (const OrtValueInfo* value : values) {
    if (!spec_of(value)) fail<InputError>("Dynotune lacks the type of '{}'", name_of(value));
  }
}

/// ONNX Runtime itself gives those that are inputs, or that it has folded into constants.
Values computed_outputs(const OrtGraph* graph) {
  std::set<std::string> computed;
  for (const OrtNode* node : nodes_of(graph)) {
    for (const std::string& name : names_of(outputs_of(node))) computed.insert(name);
  }
  Values outputs = outputs_of(graph);
  std::erase_if(outputs, [&](auto* output) { return !computed.contains(name_of(output)); });
  return outputs;
}

void require_usable_inputs(const onnx::Model& model, const Nodes& nodes) {
  std::set<std::string> passed;
  for (const OrtNode* node : nodes) {
    for (const std::string& name : names_of(inputs_of(node))) passed.insert(name);
  }
  for (const onnx::TensorSpec& input : model.inputs()) {
    if (!passed.contains(input.name)) {
      fail<InputError>("ONNX Runtime would not pass '{}', which only subgraphs read", input.name);
    }
    if (input.feeds_shape && holds_data(input))
      fail<InputError>("each value of '{}' would need a plan of its own", input.name);
  }
}

/// Passes on the first one's InputError if `attempt` throws one for all of `choices`.
template <class Choice, class Attempt>
void require_any(std::initializer_list<Choice> choices, Attempt attempt) {
  std::exception_ptr first;
  for (const Choice& choice : choices) {
    try {
      return attempt(choice);
    } catch (const InputError&) {
      if (!first) first = std::current_exception();
    }
  }
  std::rethrow_exception(first);
}

void lower_to_end(const onnx::Model& model, const onnx::Binding& binding) {
  const ir::Graph graph = model.lower(binding);
  const std::vector<std::string> handed_over = onnx::handed_over(graph);
  if (handed_over.empty()) return;
  require_any({64, 1}, [&](int size) {
    onnx::Binding next = binding;
    next.waits.push_back(handed_over);
    for (const ir::Output& output : graph.outputs()) {
      if (!onnx::is_size(output.name)) continue;
      onnx::set_size(next, output.name,
                     filled_with(size, graph.type(output.value), graph.shape(output.value)));
    }
    lower_to_end(model, next);
  });
}

void require_lowering(const onnx::Model& model, const KnownInputs& known) {
  const auto lower_each = [&](const std::vector<onnx::Binding>& bindings) {
    if (bindings.empty()) fail<InputError>("an input has no rank; give 'shapes' or 'samples'");
    for (const onnx::Binding& binding : bindings) lower_to_end(model, binding);
  };
  const auto given = known.bindings_for(model, KnownInputs::Guess::none);
  if (!given.empty()) return lower_each(given);
  using Sizes = KnownInputs::OpenSizes;
  require_any({Sizes{1, 64}, Sizes{1, 224}, Sizes{64, 64}, Sizes{1, 1}},
              [&](const Sizes& sizes) { lower_each(known.probes_for(model, sizes)); });
}

}  // namespace

std::string obstacle_to_one_engine(const OrtGraph* graph, const KnownInputs& known,
                                   const Options& options) {
  try {
    require_own_operators(graph, options);
    require_own_types(inputs_of(graph));
    const Values outputs = computed_outputs(graph);
    require_own_types(outputs);
    const Nodes nodes = nodes_of(graph);
    const auto model = PartialModel(graph, nodes, outputs, options.operators).borrowed();
    require_usable_inputs(*model, nodes);
    require_lowering(*model, known);
    return {};
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace dynotune::ort
