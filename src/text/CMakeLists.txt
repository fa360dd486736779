pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
clove_layer(text USES clove_gguf PkgConfig::PCRE2)
