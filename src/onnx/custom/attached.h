#pragma once

#include <dynotune_onnx.pb.h>

#include "onnx/document.h"

// Custom operators inside a model's structure: each description as an entry of its metadata, and
// each reference as a function. So whatever keeps the structure, as an engine does, keeps them.
namespace dynotune::onnx {

/// Adds those of `operators`, which are whole descriptions, that `model` uses.
void attach_operators(const Json& operators, proto::ModelProto& model);
/// For a user's file, which must never bring source of its own.
void detach_operators(proto::ModelProto& model);
/// By their operators' names.
std::map<std::string, CustomDefinition> attached_operators(const proto::ModelProto& model);

}  // namespace dynotune::onnx
