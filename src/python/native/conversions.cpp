#include "python/native/conversions.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/dtype.h"

namespace dynotune::python {
namespace {

size_t byte_count(const SampleTensor& tensor) {
  size_t bytes = size_of(tensor.type);
  for (const std::int64_t size : tensor.shape) bytes *= size;
  return bytes;
}

}  // namespace

nb::str text_of(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

nb::tuple tuple_of(const std::vector<std::int64_t>& shape) { return nb::tuple(nb::cast(shape)); }

SampleTensors unpack_sample(nb::handle packed) {
  SampleTensors tensors;
  for (const auto [key, entry] : nb::cast<nb::dict>(packed)) {
    const auto name = nb::cast<std::string>(key);
    const auto type_name = nb::cast<std::string>(entry[0]);
    const std::optional<DType> type = dtype_named(type_name);
    if (!type) throw InputError("tensor '" + name + "' has the unsupported type " + type_name);
    const auto bytes = nb::cast<nb::bytes>(entry[2]);
    tensors[name] = {*type, nb::cast<std::vector<std::int64_t>>(entry[1]), bytes.c_str()};
    if (bytes.size() != byte_count(tensors[name]))
      throw InputError("the bytes of tensor '" + name + "' do not fill its shape");
  }
  return tensors;
}

nb::dict pack_sample(const SampleTensors& tensors) {
  nb::dict packed;
  for (const auto& [name, tensor] : tensors) {
    packed[text_of(name)] = nb::make_tuple(text_of(name_of(tensor.type)), tuple_of(tensor.shape),
                                           nb::bytearray(tensor.data, byte_count(tensor)));
  }
  return packed;
}

std::vector<CustomOperator> unpack_operators(nb::handle packed) {
  std::vector<CustomOperator> operators;
  for (const nb::handle each : packed) {
    const auto reference = nb::cast<nb::bytes>(each[2]);
    CustomOperator& unpacked = operators.emplace_back();
    unpacked.file = nb::cast<std::filesystem::path>(each[0]);
    unpacked.description = nb::cast<std::string>(each[1]);
    unpacked.reference.assign(reference.c_str(), reference.size());
  }
  return operators;
}

void Options::reject(const char* name, nb::handle given) {
  const std::string shown = std::string(nb::repr(given).c_str()).substr(0, 200);
  throw InputError(shown + " is no valid value for '" + name + "'");
}

}  // namespace dynotune::python
