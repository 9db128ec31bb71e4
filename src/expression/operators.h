#pragma once

#include "dynotune/error.h"
#include "expression/syntax.h"

// Python's operators on JSON values. Integers have 64 bits, and a tuple is a list.
namespace dynotune {

/// A division by zero or the like, which only some configurations meet.
class UndefinedValue : public InputError {
 public:
  using InputError::InputError;
};

Json apply(Operator op, const Json& left, const Json& right);
bool is_true(const Json& value);

/// A boolean counts as a number, as in Python.
inline bool is_numeric(const Json& value) { return value.is_number() || value.is_boolean(); }
// These throw InputError for a value of another type.
double real_of(const Json& value);
std::int64_t integer_of(const Json& value);
const Json& list_of(const Json& value);
const Json& list_of(Json&& value) = delete;

/// What Python's str() gives.
std::string python_text(const Json& value);
/// The value and all that it holds, counted in elements and characters.
size_t weight_of(const Json& value);

// For a divisor that is not zero.
double floored_remainder(double left, double right);
double floored_quotient(double left, double right);

}  // namespace dynotune
