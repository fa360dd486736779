clove_layer(engine USES clove_models clove_opencl clove_cpu clove_placement clove_text nlohmann_json::nlohmann_json)
