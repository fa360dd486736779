clove_layer(gguf USES clove_base)
