cmake_minimum_required(VERSION 3.22)
project(clove VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(CLOVE_TESTS "Build the tests" ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# One static library for a folder of src/. It sees the layers that it names in USES.
function(clove_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 LAYER "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(clove_${name} STATIC ${sources})
  target_include_directories(clove_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(clove_${name} PUBLIC ${LAYER_USES})
endfunction()

foreach(folder src/base src/gguf src/steps src/opencl src/cpu src/placement src/models src/text src/convert src/engine app/hub app)
  add_subdirectory(${folder})
endforeach()

add_executable(attention_speed EXCLUDE_FROM_ALL tools/attention_speed.cpp)
target_link_libraries(attention_speed PRIVATE clove_engine)
add_executable(kernel_sources EXCLUDE_FROM_ALL tools/kernel_sources.cpp)
target_link_libraries(kernel_sources PRIVATE clove_engine)

if(CLOVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
