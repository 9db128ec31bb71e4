#pragma once

#include "custom/description.h"
#include "onnx/model.h"

namespace dynotune::onnx {

/// The whole descriptions of the custom operators that `model` uses, as Model::load takes them.
Json operators_of(const Model& model);

struct CustomSignature {
  std::vector<std::string> attributes;
  size_t outputs = 0;
};

/// Of a whole description. Throws InputError if it has no reference of its own.
CustomSignature signature_of(const Json& description);

}  // namespace dynotune::onnx
