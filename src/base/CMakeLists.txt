clove_layer(base USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# What every program of ours links.
add_library(clove_program INTERFACE)

if(WIN32)
  file(GLOB sources CONFIGURE_DEPENDS windows/*.cpp)
  target_compile_definitions(clove_base PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
  target_sources(clove_program INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/windows/program.rc)
else()
  file(GLOB sources CONFIGURE_DEPENDS posix/*.cpp)
endif()
target_sources(clove_base PRIVATE ${sources})
