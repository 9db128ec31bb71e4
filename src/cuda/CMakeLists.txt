dynotune_layer(cuda)
dynotune_embed(selection/merge_sort.cuh selection/speculation.cuh selection/suppression.cuh)
include(tensor_core/embed.cmake OPTIONAL)
include(libraries/modules.cmake OPTIONAL)

set(DYNOTUNE_ACT_AS own CACHE STRING "What -gpu:as=own means on a Hopper card, to test lesser ones")
set_source_files_properties(backend.cpp PROPERTIES
  COMPILE_DEFINITIONS DYNOTUNE_ACT_AS="${DYNOTUNE_ACT_AS}")
