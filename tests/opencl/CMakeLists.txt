clove_test(opencl USES clove_opencl SHARDS 2)
