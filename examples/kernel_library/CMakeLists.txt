# Builds by itself or through add_subdirectory. It needs one header of Clove's, and links to nothing.
cmake_minimum_required(VERSION 4.4)
project(example_kernels LANGUAGES CXX)

set(CLOVE_INCLUDE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../include"
    CACHE PATH "The folder that holds clove/kernel_library.h")

# Embeds the kernels, and again whenever one changes.
file(READ mxfp4_experts.cl EXPERTS_SOURCE)
file(READ q8_0_dense.cl DENSE_SOURCE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS mxfp4_experts.cl q8_0_dense.cl)
configure_file(sources.h.in sources.h @ONLY)

add_library(example_kernels MODULE library.cpp)
target_compile_features(example_kernels PRIVATE cxx_std_23)
target_include_directories(example_kernels PRIVATE "${CLOVE_INCLUDE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
set_target_properties(example_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
