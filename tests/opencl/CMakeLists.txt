clove_test(opencl USES step_tests clove_opencl SHARDS 6 ARGUMENTS --gtest_filter=-EachKernel.*)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/kernel_library ${PROJECT_BINARY_DIR}/example)
add_library(relay_kernels MODULE relay/relay.cpp)
target_include_directories(relay_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(test_opencl example_kernels relay_kernels)
target_compile_definitions(test_opencl PRIVATE
  EXAMPLE_LIBRARY="$<TARGET_FILE:example_kernels>" RELAY_LIBRARY="$<TARGET_FILE:relay_kernels>")
