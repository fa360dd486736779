find_program(PYTHON_WITH_NUMPY python3 HINTS /usr/bin REQUIRED)
add_test(NAME cli COMMAND ${PYTHON_WITH_NUMPY} ${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py $<TARGET_FILE:clove>)
set_tests_properties(cli PROPERTIES COST 50)
