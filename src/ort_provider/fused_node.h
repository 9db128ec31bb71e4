#pragma once

#include <mutex>

#include "engine/runtime.h"
#include "ort_provider/built_weights.h"

namespace dynotune::ort {

struct FirstRun {
  onnx::Binding binding;
  /// Copies them to the host.
  std::function<TensorMap()> read_inputs;
};

/// Runs the node that stands for an engine in ONNX Runtime's graph. Fresh, tuned and precompiled
/// engines all run through here, so none of them can lose its CUDA graph.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// Gives the engine; it is called once, by the first run.
  using EngineSource = std::function<std::shared_ptr<Runtime>(const FirstRun&)>;

  /// Throws InputError if `model` lacks a tensor of `node`. Without a `stream`, each concurrent
  /// run has one of its own.
  /// `renamed` has the node's name for each tensor that the engine knows by another.
  FusedNode(const OrtNode* node, const Entries& renamed, BuiltWeights weights,
            std::shared_ptr<const onnx::Model> model, std::shared_ptr<Backend> backend,
            EngineSource source, std::optional<void*> stream);
  ~FusedNode();

 private:
  class Lane;

  void compute(OrtKernelContext* context);

  BuiltWeights weights_;
  std::shared_ptr<const onnx::Model> model_;
  std::shared_ptr<Backend> backend_;
  EngineSource source_;
  std::optional<void*> stream_;
  /// Each tensor's position among the node's inputs or outputs.
  std::map<std::string, size_t> inputs_;
  std::map<std::string, size_t> outputs_;

  std::mutex starting_;
  std::shared_ptr<Runtime> runtime_;
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace dynotune::ort
