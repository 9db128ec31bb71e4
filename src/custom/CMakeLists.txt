dynotune_layer(custom)
