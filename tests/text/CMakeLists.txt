clove_test(text USES clove_text)
