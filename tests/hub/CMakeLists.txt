if(CLOVE_HUB)
  clove_test(hub USES clove_hub)
endif()
