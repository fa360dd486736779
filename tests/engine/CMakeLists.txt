clove_test(engine USES clove_engine)
