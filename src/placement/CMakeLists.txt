clove_layer(placement USES clove_steps)
