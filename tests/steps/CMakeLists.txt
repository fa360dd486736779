file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(step_tests OBJECT ${sources})
target_include_directories(step_tests PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(step_tests PUBLIC clove_placement GTest::gmock)
