find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(clove ${sources})
target_compile_definitions(clove PRIVATE CLOVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(clove PRIVATE clove_engine clove_text clove_convert clove_hub CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(clove PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
