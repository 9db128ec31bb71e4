#pragma once

#include "engine/samples.h"
#include "exec/settings.h"
#include "onnx/model.h"
#include "plan/backend.h"

// The flags that set types: of the inputs and outputs, of the whole model, and of its layers.
namespace dynotune::exec {

/// The inputs and outputs for which the flags name another type than the model's.
std::map<std::string, DType> other_port_types(const onnx::Model& model, const BuildSettings& build);

/// The knobs for all of them. `sample` is one to find the layers with.
Route precision_route(const onnx::Model& model, const Sample& sample, const Backend& backend,
                      const BuildSettings& build);

}  // namespace dynotune::exec
