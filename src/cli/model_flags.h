#pragma once

#include "cli/options.h"
#include "dynotune/custom_operator.h"
#include "engine/calibration.h"
#include "engine/runtime.h"

namespace dynotune::cli {

/// --inputs, --reference, --shape and --dim.
void declare_samples(Options& options, SampleSources& sources);
void declare_strict_shapes(Options& options, SampleSources& sources);

/// What the commands that take a model or an engine share.
struct ModelFlags {
  fs::path path;
  SampleSources sources;
  std::string device;
  std::string precision;
  std::string route;
  std::vector<std::string> output_tensors;
  std::vector<std::string> states;
  std::vector<CustomOperator> operators;
  fs::path timing_cache;
  bool allow_rebuild = false;

  /// Every flag but the path.
  void declare_building(Options& options);
  void declare_loading(Options& options);

  Route full_route() const;
  /// Both take the state's capacities out of `sources`.
  std::shared_ptr<const onnx::Model> load_model();
  std::shared_ptr<Compiler> open_model();
  /// Throws InputError if a flag that only a build takes was given for an engine.
  EngineImage read_image() const;

  struct Opened {
    std::shared_ptr<Runtime> runtime;
    std::vector<Sample> samples;
  };
  /// Loads the engine or builds the model. With no sources, an engine gets a generated sample of
  /// its first shape.
  Opened open_runtime();
};

}  // namespace dynotune::cli
