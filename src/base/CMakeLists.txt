clove_layer(base USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
