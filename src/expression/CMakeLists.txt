dynotune_layer(expression)
