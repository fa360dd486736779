# The same targets as installed_libraries.cmake gives, built from the folders in CLOVE_LIBRARY_SOURCES.
enable_language(C)

# Builds a library with its own CMake files, and without warnings from it or from the headers of the named targets.
function(add_sources folder)
  if(NOT IS_DIRECTORY ${CLOVE_LIBRARY_SOURCES}/${folder})
    message(FATAL_ERROR "${CLOVE_LIBRARY_SOURCES} lacks ${folder}: see docs/building.md")
  endif()
  set(CMAKE_UNITY_BUILD OFF)
  string(APPEND CMAKE_C_FLAGS " -w")
  string(APPEND CMAKE_CXX_FLAGS " -w")
  add_subdirectory(${CLOVE_LIBRARY_SOURCES}/${folder} libraries/${folder} EXCLUDE_FROM_ALL)
  foreach(target ${ARGN})
    get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${target} SYSTEM INTERFACE ${includes})
  endforeach()
endfunction()

set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # or CMake 4 refuses Debian's PCRE2
foreach(option PCRE2_BUILD_PCRE2GREP PCRE2_BUILD_TESTS PCRE2_SHOW_REPORT PCRE2_SUPPORT_LIBBZ2 PCRE2_SUPPORT_LIBZ
        PCRE2_SUPPORT_LIBREADLINE PCRE2_SUPPORT_LIBEDIT HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES
        HWY_ENABLE_TESTS INSTALL_GTEST)
  set(${option} OFF CACHE BOOL "")
endforeach()
set(PCRE2_SUPPORT_JIT ON CACHE BOOL "")

add_sources(fmt fmt)
add_sources(highway hwy)
add_sources(pcre2 pcre2-8-static)
add_library(hwy::hwy ALIAS hwy)
add_library(PCRE2::8BIT ALIAS pcre2-8-static)
if(CLOVE_TESTS)
  add_sources(googletest)
endif()

header_library(CLI11::CLI11 ${CLOVE_LIBRARY_SOURCES}/cli11/include)
header_library(nlohmann_json::nlohmann_json ${CLOVE_LIBRARY_SOURCES}/json/include)
header_library(OpenCL::Headers ${CLOVE_LIBRARY_SOURCES}/opencl-headers)
header_library(xxHash::xxhash ${CLOVE_LIBRARY_SOURCES}/xxhash)
target_compile_definitions(xxHash::xxhash INTERFACE XXH_INLINE_ALL)
