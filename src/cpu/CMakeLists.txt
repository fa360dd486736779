clove_layer(cpu USES clove_steps hwy::hwy)

# Products fuse only where the source says so, and a column's bits then do not depend on its tile's width.
target_compile_options(clove_cpu PRIVATE -ffp-contract=off)

# Highway marks its NEON code so, and std::array can inline it only if it is marked alike. No such instruction is used.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
