#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <exception>

#include "python/native/bindings.h"

namespace dynotune::python {
namespace {

/// The addresses and versions that PyTorch tensors had, by their places among a call's arguments.
/// Every call compares hundreds, which through Python takes as long as all of Dynamo's guards.
class WeightMarks {
 public:
  using Numbers = std::vector<std::uintptr_t>;

  /// `address_of` is where aoti_torch_get_data_ptr is, and `version_of` at::TensorBase::_version.
  WeightMarks(nb::type_object tensor_type, std::uintptr_t address_of, std::uintptr_t version_of,
              const Numbers& places, const Numbers& addresses, const Numbers& versions)
      : tensor_type_(std::move(tensor_type)),
        address_of_(std::bit_cast<AddressOf>(address_of)),
        version_of_(std::bit_cast<VersionOf>(version_of)) {
    marks_.reserve(places.size());
    for (size_t k = 0; k < places.size(); ++k)
      marks_.push_back({places[k], addresses.at(k), versions.at(k)});
  }

  bool match(const nb::tuple& arguments) const {
    return std::ranges::all_of(marks_, [&](const Mark& mark) {
      return mark.place < arguments.size() &&
             bears(PyTuple_GET_ITEM(arguments.ptr(), mark.place), mark);
    });
  }

 private:
  using AddressOf = std::int32_t (*)(const void* tensor, std::uintptr_t* address);
  using VersionOf = std::uintptr_t (*)(const void* tensor);

  struct Mark {
    size_t place;
    std::uintptr_t address;
    std::uintptr_t version;
  };

  bool bears(PyObject* object, const Mark& mark) const {
    if (!PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(tensor_type_.ptr())))
      return false;
    // PyTorch's THPVariable has its at::Tensor right after the object's header.
    const void* const tensor = object + 1;
    std::uintptr_t address = 0;
    try {
      return address_of_(tensor, &address) == 0 && address == mark.address &&
             version_of_(tensor) == mark.version;
    } catch (const std::exception&) {
      // A tensor from inference mode has no version.
      return false;
    }
  }

  nb::type_object tensor_type_;
  AddressOf address_of_;
  VersionOf version_of_;
  std::vector<Mark> marks_;
};

}  // namespace

void bind_weight_marks(nb::module_& module) {
  using Numbers = const WeightMarks::Numbers&;
  nb::class_<WeightMarks>(module, "WeightMarks")
      .def(nb::init<nb::type_object, std::uintptr_t, std::uintptr_t, Numbers, Numbers, Numbers>())
      .def("match", &WeightMarks::match);
}

}  // namespace dynotune::python
