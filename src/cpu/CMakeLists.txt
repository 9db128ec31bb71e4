dynotune_layer(cpu)
dynotune_embed(host/prelude.cxx products/tile.cxx products/encoded_tile.cxx attention/query.cxx)
dynotune_optimize(steps/strided_copy.cpp steps/sort.cpp)

find_path(DYNOTUNE_ONEDNN_INCLUDE oneapi/dnnl/dnnl.hpp HINTS ${DYNOTUNE_WHEEL_PREFIX}/include REQUIRED)
find_library(DYNOTUNE_ONEDNN dnnl HINTS ${DYNOTUNE_WHEEL_PREFIX}/lib REQUIRED)
dynotune_module(onednn ${DYNOTUNE_ONEDNN} gomp)
target_include_directories(dynotune_onednn SYSTEM PRIVATE ${DYNOTUNE_ONEDNN_INCLUDE})
