clove_test(hub USES clove_hub)
