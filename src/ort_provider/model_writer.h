#pragma once

#include "ort_provider/graph_view.h"

namespace dynotune::ort {

/// Some nodes of a graph as an ONNX model of their own, with its weights kept apart.
class PartialModel {
 public:
  /// `nodes` are in an order that runs. `operators` are the custom ones, as Model::load takes them.
  PartialModel(const OrtGraph* graph, const Nodes& nodes, const Values& outputs, Json operators);

  /// It reads the graph's own weights, so it must not outlive the graph.
  std::shared_ptr<const onnx::Model> borrowed() const;
  std::shared_ptr<const onnx::Model> copied() const;
  /// Writes the model and its external data into `folder`, and returns the model's path.
  fs::path save(const fs::path& folder) const;

 private:
  std::string initializer(const OrtValueInfo* value);

  Json operators_;
  std::string structure_;
  std::vector<SharedBytes> weights_;
  size_t weight_bytes_ = 0;
};

/// A node that is in no graph yet.
struct LoneNode {
  std::string op;
  /// The TensorProto.DataType of each.
  std::vector<int> input_codes;
  std::map<std::string, const OrtOpAttr*> attributes;
  size_t outputs = 0;
};

/// A model of that node alone, whose inputs may have any shape.
std::shared_ptr<const onnx::Model> model_of(const LoneNode& node, const Json& operators);

}  // namespace dynotune::ort
