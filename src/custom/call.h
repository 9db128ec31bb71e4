#pragma once

#include "base/json.h"
#include "ir/graph.h"

namespace dynotune {

class CustomKernel;

/// Starts the name of each tactic that is a user's kernel.
inline constexpr const char* kCustomFamily = "custom";

struct CustomTensor {
  /// Its position among the kernel's inputs and then its outputs. A node may leave inputs out.
  size_t slot = 0;
  DType type = DType::f32;
  Shape shape;
  /// Of a constant that made-up data cannot stand for, such as indices or a shape.
  std::optional<Tensor> elements;
};

/// One node of a user's operator, as its kernel sees it. Every tensor is dense and row-major.
struct CustomCall {
  std::string op;
  std::string node;
  std::shared_ptr<const CustomKernel> kernel;
  /// By name; null for one that is not given and has no default.
  Json attributes = Json::object();
  std::vector<CustomTensor> inputs;
  std::vector<CustomTensor> outputs;
  /// What the kernel must compute, with exactly those inputs and outputs.
  ir::Graph reference;
  /// Why no kernel can run this node. If set, only `op` and `node` are.
  std::string refusal;

  /// The inputs, then the outputs.
  std::vector<CustomTensor> tensors() const {
    std::vector<CustomTensor> all = inputs;
    all.insert(all.end(), outputs.begin(), outputs.end());
    return all;
  }
};

}  // namespace dynotune
