clove_layer(engine USES clove_models clove_opencl)
