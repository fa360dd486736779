clove_test(opencl USES step_tests clove_opencl SHARDS 4)
