dynotune_layer(cuda)
dynotune_embed(selection/merge_sort.cuh selection/speculation.cuh selection/suppression.cuh)
include(tensor_core/embed.cmake OPTIONAL)
include(libraries/modules.cmake OPTIONAL)
