#include "opencl/api.h"

#include "base/error.h"
#include "base/system.h"

namespace clove::opencl {
namespace {

template <typename Function>
void look_up(const SharedLibrary& library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(library.find(name));
  if (function == nullptr) fail("the OpenCL library lacks {}: install a driver for OpenCL 1.2 or later", name);
}

Api load() {
  const SharedLibrary library = SharedLibrary::opencl();
  Api loaded;
#define CLOVE_LOOK_UP(name) look_up(library, #name, loaded.name);
  CLOVE_OPENCL_FUNCTIONS(CLOVE_LOOK_UP)
#undef CLOVE_LOOK_UP
  loaded.create_buffer_with_properties =
      reinterpret_cast<decltype(Api::create_buffer_with_properties)>(library.find("clCreateBufferWithProperties"));
  return loaded;
}

}  // namespace

Api& api() {
  static Api loaded = load();
  return loaded;
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    fail("too little memory to {}: close other programs, or use a smaller model, -c or -ub", action);
  }
  fail(
      "the device could not {} (OpenCL error {}): free some of its memory, or try --features baseline or another "
      "--device",
      action, status);
}

}  // namespace clove::opencl
