file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cl)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=${embedded} -P ${embedder}
  DEPENDS ${kernels} ${embedder}
  COMMENT "Embedding the OpenCL kernels")

clove_layer(opencl USES clove_steps xxHash::xxhash OpenCL::Headers)
target_include_directories(clove_opencl PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_sources(clove_opencl PRIVATE ${embedded})
