#pragma once

#include "onnx/node.h"
#include "onnx/resolved_model.h"

// Nodes of custom operators. Such a Call has one block, its reference, which takes the inputs that
// the node gives and has all the operator's outputs.
namespace dynotune::onnx {

/// Makes `call` one of a custom operator, with the attributes' defaults and no block yet. Throws
/// InputError for inputs, outputs or attributes that the reference or the kernel does not have.
void bind_custom_call(Call& call, const Function& reference, const CustomDefinition& definition);

/// The reference's results. If there is a kernel, each is marked as ir::Map::custom describes.
std::vector<Value> lower_custom_call(const Call& call, Node& node);

}  // namespace dynotune::onnx
