#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>

#include "python/native/bindings.h"

namespace dynotune::python {
namespace {

/// The addresses and versions that PyTorch tensors had, by their places among a call's arguments.
/// Every call compares hundreds, which takes half as long again in Python.
class WeightMarks {
 public:
  WeightMarks(nb::handle tensor_type, const std::vector<size_t>& places,
              const std::vector<std::uintptr_t>& addresses,
              const std::vector<std::uintptr_t>& versions)
      : address_of_(tensor_type.attr("data_ptr")), version_of_(tensor_type.attr("_version")) {
    if (Py_TYPE(version_of_.ptr())->tp_descr_get == nullptr)
      throw nb::type_error("a tensor's _version is no descriptor");
    marks_.reserve(places.size());
    for (size_t k = 0; k < places.size(); ++k)
      marks_.push_back({places[k], addresses.at(k), versions.at(k)});
  }

  bool match(const nb::tuple& arguments) const {
    const descrgetfunc get = Py_TYPE(version_of_.ptr())->tp_descr_get;
    return std::ranges::all_of(marks_, [&](const Mark& mark) {
      if (mark.place >= arguments.size()) return false;
      PyObject* const tensor = PyTuple_GET_ITEM(arguments.ptr(), mark.place);
      return equals(PyObject_CallOneArg(address_of_.ptr(), tensor), mark.address) &&
             equals(get(version_of_.ptr(), tensor, nullptr), mark.version);
    });
  }

 private:
  struct Mark {
    size_t place;
    std::uintptr_t address;
    std::uintptr_t version;
  };

  /// Takes over the result of a call. A tensor from inference mode raises when asked for a version.
  static bool equals(PyObject* result, std::uintptr_t expected) {
    if (result != nullptr) return nb::cast<std::uintptr_t>(nb::steal(result)) == expected;
    if (PyErr_ExceptionMatches(PyExc_RuntimeError) == 0) throw nb::python_error();
    PyErr_Clear();
    return false;
  }

  nb::object address_of_;
  nb::object version_of_;
  std::vector<Mark> marks_;
};

}  // namespace

void bind_weight_marks(nb::module_& module) {
  using Numbers = const std::vector<std::uintptr_t>&;
  nb::class_<WeightMarks>(module, "WeightMarks")
      .def(nb::init<nb::handle, const std::vector<size_t>&, Numbers, Numbers>())
      .def("match", &WeightMarks::match);
}

}  // namespace dynotune::python
