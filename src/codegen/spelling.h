#pragma once

#include <string>
#include <vector>

#include "codegen/approximations.h"

// How types, constants and single operations are written in generated C++ and CUDA. Floats call
// the C library's names (expf, exp); the rest are in the preludes.
namespace dynotune::codegen {

/// What a buffer of `type` is an array of; the narrow floats are unsigned integers.
std::string_view storage_type(DType type);
/// The type of a variable that holds `expr`. An index is an int where it fits.
std::string_view value_type(const ir::Expr& expr);
/// "f16", "bf16" or "e4m3", which ends the names of its conversions; empty for other types.
std::string_view narrow_suffix(DType type);

std::string spell_constant(const ir::Expr& constant);
std::string spell_from_storage(DType stored, const std::string& element);
std::string spell_to_storage(DType stored, const std::string& value);

/// `expr`'s own operation on `operands`; not for loads and reductions.
std::string spell_operation(const ir::Expr& expr, const std::vector<std::string>& operands,
                            const Approximations& approximations);
/// One step of a reduction in `type`.
std::string spell_combination(ir::Op op, DType type, const std::string& a, const std::string& b);

}  // namespace dynotune::codegen
