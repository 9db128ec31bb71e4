#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "dynotune/tuning.h"

namespace dynotune::python {

namespace nb = nanobind;

/// Bytes that are not UTF-8, as a name in a model can hold, are replaced.
nb::str text_of(std::string_view text);
nb::tuple tuple_of(const std::vector<std::int64_t>& shape);

// Samples cross as {name: (type name, shape, bytes)}, which serves the types that NumPy lacks too.
/// Views, valid while `packed` lives.
SampleTensors unpack_sample(nb::handle packed);
/// Copies.
nb::dict pack_sample(const SampleTensors& tensors);

/// From tuples of their three fields.
std::vector<CustomOperator> unpack_operators(nb::handle packed);

/// Reads the entries of a dict, and names the one whose type is wrong.
class Options {
 public:
  explicit Options(nb::handle values) : values_(values) {}

  nb::object operator[](const char* name) const { return values_[name]; }

  /// None leaves `value` as it is.
  template <class Value>
  void read(const char* name, Value& value) const {
    const nb::object given = values_[name];
    if (!given.is_none() && !nb::try_cast(given, value)) reject(name, given);
  }

 private:
  [[noreturn]] static void reject(const char* name, nb::handle given);

  nb::handle values_;
};

}  // namespace dynotune::python
