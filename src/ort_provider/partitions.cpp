#include "ort_provider/partitions.h"

#include <algorithm>

#include "onnx/operators.h"
#include "onnx/segments/waits.h"
#include "ort_provider/model_writer.h"
#include "ort_provider/whole_model.h"

namespace dynotune::ort {
namespace {

/// Why each node is left to ONNX Runtime.
using Refusals = std::map<const OrtNode*, std::string>;

bool has_fixed_shape(const OrtValueInfo* value) {
  if (value == nullptr) return true;
  const auto spec = spec_of(value);
  return spec && spec->dimensions && std::ranges::all_of(*spec->dimensions, [](const auto& each) {
           return each.size.has_value();
         });
}

/// A plan is made for one set of shapes, so where they follow the data, every run would compile.
class ShapeFlow {
 public:
  explicit ShapeFlow(const OrtGraph* graph) {
    for (const OrtValueInfo* input : inputs_of(graph)) {
      const auto spec = spec_of(input);
      if (spec && holds_data(*spec)) data_.insert(spec->name);
    }
  }

  /// Takes the nodes in order. Returns whether this one's shapes depend on the data.
  bool add(const OrtNode* node) {
    static const std::set<std::string> selectors{"NonZero", "NonMaxSuppression", "Compress",
                                                 "Unique"};
    const std::string op = operator_of(node);
    const std::vector<std::string> inputs = names_of(inputs_of(node));
    const auto reads = [names = names_of(all_inputs_of(node))](const std::set<std::string>& kind) {
      return std::ranges::any_of(names, [&](const auto& name) { return kind.contains(name); });
    };
    bool varies = selectors.contains(op) || reads(data_shaped_);
    if (const onnx::Operator* definition = onnx::find_operator(op)) {
      for (const int position : definition->planned_inputs)
        varies |= position < std::ssize(inputs) && data_.contains(inputs[position]);
    }
    const bool gives_data = varies || (op != "Shape" && op != "Size" && reads(data_));
    for (const OrtValueInfo* output : outputs_of(node)) {
      if (output != nullptr && gives_data) data_.insert(name_of(output));
      if (varies && !has_fixed_shape(output)) data_shaped_.insert(name_of(output));
    }
    return varies;
  }

 private:
  /// Tensors whose elements come from the data, and those whose shapes do.
  std::set<std::string> data_;
  std::set<std::string> data_shaped_;
};

Refusals plain_refusals(const OrtGraph* graph, const Options& options) {
  const auto has_our_types = [](const Values& values) {
    return std::ranges::all_of(values, [](auto* each) { return !each || spec_of(each); });
  };
  Refusals refusals;
  ShapeFlow flow(graph);
  for (const OrtNode* node : nodes_of(graph)) {
    const std::string op = operator_of(node);
    const bool varies = flow.add(node);
    if (!options.has_operator(op) || get(api().Node_GetNumSubgraphs, node) > 0) {
      refusals[node] = op;
    } else if (options.excluded_operators.contains(op)) {
      refusals[node] = op + ", by op_types_to_exclude";
    } else if (!has_our_types(inputs_of(node)) || !has_our_types(outputs_of(node))) {
      refusals[node] = op + ", for its types";
    } else if (varies) {
      refusals[node] = "shapes that depend on the data";
    }
  }
  return refusals;
}

/// A node's wave counts how often a path to it passes from our nodes to ONNX Runtime's.
std::vector<Nodes> group_by_wave(const Nodes& nodes, const Refusals& refusals) {
  struct Source {
    size_t wave = 0;
    bool is_ours = false;
  };
  std::map<std::string, Source> sources;
  std::vector<Nodes> parts;
  for (const OrtNode* node : nodes) {
    Source own{.is_ours = !refusals.contains(node)};
    for (const std::string& name : names_of(all_inputs_of(node))) {
      const Source source = sources[name];
      own.wave = std::max(own.wave, source.wave + (source.is_ours && !own.is_ours ? 1 : 0));
    }
    for (const std::string& name : names_of(outputs_of(node))) sources[name] = own;
    if (!own.is_ours) continue;
    parts.resize(std::max(parts.size(), own.wave + 1));
    parts[own.wave].push_back(node);
  }
  return parts;
}

/// In a model that is split anyway, ONNX Runtime runs the node that would wait for a size.
void require_one_segment(const onnx::Model& model, const onnx::Binding& binding) {
  const std::string cause = onnx::cause_of_wait(model.lower(binding).requirements);
  if (!cause.empty()) throw InputError(cause);
}

/// Lowers the part, if its shapes are known, and refuses the node at which that fails.
bool refuses_one_of(const Nodes& part, const OrtGraph* graph, const KnownInputs& known,
                    const Options& options, Refusals& refusals) {
  Values outputs;
  for (const OrtNode* node : part) std::ranges::copy(outputs_of(node), std::back_inserter(outputs));
  std::erase(outputs, nullptr);
  try {
    const auto model = PartialModel(graph, part, outputs, options.operators).borrowed();
    const auto bindings = known.bindings_for(*model, KnownInputs::Guess::leading);
    if (!bindings.empty()) require_one_segment(*model, bindings[0]);
  } catch (const InputError& error) {
    const std::string cause = error.what();
    for (const OrtNode* node : part) {
      if (cause.find(fmt::format("node '{}'", name_of(node))) == std::string::npos) continue;
      // ONNX Runtime has no kernel for a custom operator, and would give no cause.
      if (onnx::find_operator(operator_of(node)) == nullptr) throw;
      refusals[node] = cause;
      return true;
    }
  }
  return false;
}

}  // namespace

Partitioning partition(const OrtGraph* graph, const KnownInputs& known, const Options& options) {
  const Nodes nodes = nodes_of(graph);
  Refusals refusals = plain_refusals(graph, options);
  Partitioning result;
  std::set<Nodes> sound;
  for (bool has_changed = true; has_changed;) {
    if (!refusals.empty() && result.obstacle.empty()) {
      result.obstacle = obstacle_to_one_engine(graph, known, options);
      if (result.obstacle.empty()) return {{nodes}};
    }
    result.parts = group_by_wave(nodes, refusals);
    has_changed = std::ranges::any_of(result.parts, [&](const Nodes& part) {
      return sound.insert(part).second && refuses_one_of(part, graph, known, options, refusals);
    });
  }
  for (const auto& [node, cause] : refusals) ++result.left[cause];
  return result;
}

}  // namespace dynotune::ort
