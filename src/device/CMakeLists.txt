dynotune_layer(device)
dynotune_embed(c_library.cuh)
