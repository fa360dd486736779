clove_layer(models USES clove_steps)
