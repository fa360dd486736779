set(left_out EachKernel.*)  # check_runtimes.py runs it
if(NOT "$ENV{CLOVE_FULL_TESTS}" STREQUAL 1)
  # PoCL is slow to compile these, and other tests and parity reach the same kernels.
  list(APPEND left_out Attending.AColumnsBits* Attending.AStepReads* Attending.EncodesFor* Attending.EveryHeadSize*
       Attending.NormedHeads* Attending.SharedKeys* Experts.ASharedOne Experts.InEachFormat Tuner.Seeded*)
endif()
list(JOIN left_out : left_out)
clove_test(opencl USES step_tests clove_opencl SHARDS 12 ARGUMENTS --gtest_filter=-${left_out})

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/kernel_library ${PROJECT_BINARY_DIR}/example)
add_library(relay_kernels MODULE relay/relay.cpp)
target_include_directories(relay_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(test_opencl example_kernels relay_kernels)
target_compile_definitions(test_opencl PRIVATE
  EXAMPLE_LIBRARY="$<TARGET_FILE:example_kernels>" RELAY_LIBRARY="$<TARGET_FILE:relay_kernels>")
