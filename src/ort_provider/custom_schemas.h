#pragma once

#include "ort_provider/ort_api.h"

namespace dynotune::ort {

/// ONNX Runtime refuses a model with an operator that it has no schema for, before any provider
/// sees it. This gives it one for each of those that the provider's options in `session` describe.
void declare_custom_operators(OrtSessionOptions* session);

}  // namespace dynotune::ort
