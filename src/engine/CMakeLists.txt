clove_layer(engine USES clove_models clove_opencl clove_cpu clove_placement nlohmann_json::nlohmann_json)
