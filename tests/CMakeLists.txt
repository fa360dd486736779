if(NOT CLOVE_QUICK_BUILD)
  add_compile_options(-O1)  # builds twice as fast
endif()

# Nearly all of the tests' time is PoCL's compiler.
set(pocl_unvectorised POCL_WORK_GROUP_METHOD=loops)
set(pocl_compiles_once POCL_WORK_GROUP_SPECIALIZATION=0)  # where binaries are kept

# One GoogleTest program for a folder of tests/. A slow one runs in SHARDS parts, side by side.
function(clove_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "SHARDS" "USES;ARGUMENTS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${TEST_USES} clove_program GTest::gmock GTest::gtest_main)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(NOT TEST_SHARDS)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${pocl_unvectorised};${pocl_compiles_once}")
    return()
  endif()
  foreach(part RANGE 1 ${TEST_SHARDS})
    math(EXPR index "${part} - 1")
    add_test(NAME ${name}_${part} COMMAND test_${name} ${TEST_ARGUMENTS})
    set_tests_properties(${name}_${part} PROPERTIES
      COST 100 ENVIRONMENT "${pocl_unvectorised};GTEST_TOTAL_SHARDS=${TEST_SHARDS};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
