#pragma once

#include "engine/image.h"
#include "plan/constant_store.h"
#include "plan/planner.h"

namespace dynotune {

struct CompilerOptions {
  /// Empty for the one in the user's cache folder.
  fs::path timing_cache;
  /// Device memory for constants that no plan uses at the moment. A tuner sets it, so that a new
  /// route pays only for the weights that it packs differently.
  size_t spare_constant_bytes = 0;
  /// Run the verifier after every pass, as tests do.
  bool verifies = false;
};

struct CompiledShape : ShapePlan {
  /// The knobs that this build consulted.
  Decisions decisions;
};

/// One model on one device, with all that its builds and engines share. Threads may share it.
class Compiler {
 public:
  Compiler(std::shared_ptr<const onnx::Model> model, std::shared_ptr<Backend> backend,
           const CompilerOptions& options = {});

  const std::shared_ptr<const onnx::Model>& model() const { return model_; }
  Backend& backend() const { return *backend_; }
  const std::shared_ptr<Backend>& shared_backend() const { return backend_; }
  ConstantStore& constants() { return constants_; }
  BuildDeadline& deadline() { return code_.deadline(); }
  const Calibration& calibration() const { return calibration_; }
  /// Not while another thread compiles.
  void set_calibration(Calibration calibration) { calibration_ = std::move(calibration); }

  CodeCache& code() { return code_; }

  /// The first half of compile(), which needs no device.
  Program lower(const onnx::Binding& binding, Choices& choices,
                std::span<const Pass> passes = standard_passes());
  CompiledShape compile(const onnx::Binding& binding, const Route& route,
                        Timing timing = Timing::measure,
                        std::span<const Pass> passes = standard_passes());
  /// Throws InputError for a site of `route` that the model does not have.
  void require_known_sites(const onnx::Binding& binding, const Route& route);

  /// A plan for each distinct binding. Unknown sites are refused.
  std::vector<CompiledShape> compile_all(const std::vector<onnx::Binding>& bindings,
                                         const Route& route);
  /// The same for any sites, beside `earlier` plans of the engine: the plans for ranges share one
  /// limit on timed candidates.
  std::vector<CompiledShape> compile_more(const std::vector<onnx::Binding>& bindings,
                                          const Route& route, size_t earlier = 0);
  EngineImage build(const std::vector<onnx::Binding>& bindings, const Route& route);
  /// An image of plans that are already compiled.
  EngineImage image_of(const Route& route, std::vector<ShapePlan> plans) const;

 private:
  std::shared_ptr<ir::Graph> graph_for(const onnx::Binding& binding);

  std::shared_ptr<const onnx::Model> model_;
  std::shared_ptr<Backend> backend_;
  bool verifies_;
  Calibration calibration_;
  SharedCache<ir::Graph> graphs_;
  CodeCache code_;
  TimingCache timings_;
  ConstantStore constants_;
};

}  // namespace dynotune
