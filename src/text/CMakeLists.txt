clove_layer(text USES clove_gguf PCRE2::8BIT)
