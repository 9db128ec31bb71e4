#pragma once

#include <initializer_list>

#include "dynotune/custom_operator.h"
#include "expression/field.h"

// A user's description of an operator is JSON. Once read it is whole: it names no file, so that
// engines, studies and workers can each hold a copy.
namespace dynotune {

/// A list of whole descriptions. Throws InputError that gives the file, the key and the cause.
Json read_operators(const std::vector<CustomOperator>& given);

/// The serialised ONNX reference in a whole description; empty if it is the model's own function.
std::string reference_in(const Json& description);

/// Throws InputError, with the nearest of `known`, for any other key of `object`.
void require_keys(const Field& object, std::initializer_list<std::string_view> known);

}  // namespace dynotune
