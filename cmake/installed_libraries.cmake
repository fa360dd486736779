# The libraries, as the system has installed them.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
if(CLOVE_TESTS)
  find_package(GTest REQUIRED)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
add_library(hwy::hwy ALIAS PkgConfig::HIGHWAY)
add_library(PCRE2::8BIT ALIAS PkgConfig::PCRE2)
add_library(xxHash::xxhash ALIAS PkgConfig::XXHASH)

find_path(OPENCL_HEADERS CL/cl.h REQUIRED)
header_library(OpenCL::Headers ${OPENCL_HEADERS})
