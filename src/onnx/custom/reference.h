#pragma once

#include <dynotune_onnx.pb.h>

#include <functional>

#include "base/json.h"

namespace dynotune::onnx {

/// Of the function that stands for a custom operator, which is named as that operator is.
inline constexpr std::string_view kReferenceDomain = "dynotune.reference";

/// The reference of a whole description as a function, then the functions that it calls, all under
/// keys that no other has. None if the reference is the model's own function.
std::vector<proto::FunctionProto> reference_functions(const Json& description);

/// With the domain in front, unless that is ONNX's own.
std::string qualified_name(std::string_view domain, std::string_view op);
/// Those of subgraphs too.
void for_each_node(google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes,
                   const std::function<void(proto::NodeProto&)>& visit);

}  // namespace dynotune::onnx
