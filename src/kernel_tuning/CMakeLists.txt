find_package(BZip2 REQUIRED)
find_package(ZLIB REQUIRED)
dynotune_layer(kernel_tuning BZip2::BZip2 ZLIB::ZLIB)
dynotune_optimize(space/tape.cpp space/conditions.cpp space/walk.cpp)

find_package(OpenCL)
if(OpenCL_FOUND)
  dynotune_module(opencl OpenCL::OpenCL)
endif()

find_library(DYNOTUNE_LIBFFI ffi)
if(DYNOTUNE_LIBFFI)
  dynotune_module(host ${DYNOTUNE_LIBFFI})
endif()
