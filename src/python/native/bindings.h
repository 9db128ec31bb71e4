#pragma once

#include <nanobind/nanobind.h>

namespace dynotune::python {

namespace nb = nanobind;

/// Each adds its part to dynotune._native, which _native.pyi describes.
void bind_cancellation(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_kernel_bench(nb::module_& module);
void bind_runner(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_weight_marks(nb::module_& module);

}  // namespace dynotune::python
