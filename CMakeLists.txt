cmake_minimum_required(VERSION 4.4)
project(clove VERSION 0.1.0 LANGUAGES CXX)

set(oldest_gcc 16)
if(CMAKE_CROSSCOMPILING)
  set(oldest_gcc 15)  # the newest cross compilers that are packaged
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest_gcc)
  message(FATAL_ERROR "Clove needs GCC ${oldest_gcc}, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}: "
                      "delete ${PROJECT_BINARY_DIR}, and name a newer one in CXX")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and scanning rules out unity builds
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(CLOVE_TESTS "Build the tests" ON)
option(CLOVE_HUB "Build the hub's client for -hf, which needs libcurl and OpenSSL" ON)
option(CLOVE_QUICK_BUILD "For checks: optimise only what computes on the CPU" OFF)
option(CMAKE_UNITY_BUILD "Compile each folder as one unit, so that library headers are read once" ON)
set(CLOVE_LIBRARY_SOURCES "" CACHE PATH "Build the libraries from the sources in this folder")

if(CLOVE_QUICK_BUILD)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:$<IF:$<BOOL:$<TARGET_PROPERTY:COMPUTES>>,-O2,-Og>>")
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC spills AVX registers as if Windows' stack were aligned for them (its bug 54412).
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wa,-muse-unaligned-vector-move,-mbig-obj>")
endif()

function(header_library name folder)
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${folder})
endfunction()

find_package(Threads REQUIRED)
if(CLOVE_LIBRARY_SOURCES)
  include(cmake/library_sources.cmake)
else()
  include(cmake/installed_libraries.cmake)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-psabi)

# One static library for a folder of src/. It sees the layers that it names in USES.
function(clove_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 LAYER "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(clove_${name} STATIC ${sources})
  target_include_directories(clove_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(clove_${name} PUBLIC ${LAYER_USES})
endfunction()

foreach(folder src/base src/gguf src/steps src/opencl src/cpu src/placement src/models src/text src/convert src/engine)
  add_subdirectory(${folder})
endforeach()
if(CLOVE_HUB)
  add_subdirectory(app/hub)
endif()
add_subdirectory(app)
set_target_properties(clove_gguf clove_steps clove_cpu PROPERTIES COMPUTES ON)

add_executable(attention_speed EXCLUDE_FROM_ALL tools/attention_speed.cpp)
target_link_libraries(attention_speed PRIVATE clove_engine)
add_executable(kernel_sources EXCLUDE_FROM_ALL tools/kernel_sources.cpp)
target_link_libraries(kernel_sources PRIVATE clove_engine)

if(CLOVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/compiled_alone.txt)
file(STRINGS cmake/compiled_alone.txt sources REGEX "^[^#]")
if(NOT CLOVE_TESTS)
  list(FILTER sources EXCLUDE REGEX "^tests/")
endif()
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  set_source_files_properties(${source} DIRECTORY ${folder} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
