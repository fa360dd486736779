# Writes OUTPUT, a C++ file that holds the text of every kernel file in FOLDER.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.cl)
set(code "#include \"opencl/program_source.h\"\n\nstd::string_view clove::opencl::kernel_file(std::string_view name) {\n")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND code "  if (name == \"${name}\") return R\"kernel(${text})kernel\";\n")
endforeach()
file(WRITE ${OUTPUT} "${code}  return {};\n}\n")
