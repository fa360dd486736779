clove_test(gguf USES clove_gguf)
