clove_test(placement USES clove_placement clove_cpu clove_models)
