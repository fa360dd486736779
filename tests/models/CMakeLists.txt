clove_test(models USES clove_models)
