clove_test(cpu USES step_tests clove_cpu)
