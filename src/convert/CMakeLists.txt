clove_layer(convert USES clove_gguf clove_text nlohmann_json::nlohmann_json)
