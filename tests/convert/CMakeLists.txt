clove_test(convert USES clove_convert)
