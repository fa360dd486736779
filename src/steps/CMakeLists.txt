clove_layer(steps USES clove_gguf)
