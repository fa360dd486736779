file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX experts_test)  # it calls mmap
endif()
add_library(step_tests OBJECT ${sources})
target_include_directories(step_tests PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(step_tests PUBLIC clove_placement GTest::gmock)
