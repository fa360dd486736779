clove_test(engine USES clove_engine)
set_tests_properties(engine PROPERTIES COST 200)  # so that it starts first
