#include "opencl/api.h"

#include <dlfcn.h>

#include "base/error.h"

namespace clove::opencl {
namespace {

void* open_library() {
  for (const char* name : {"libOpenCL.so.1", "libOpenCL.so", "/vendor/lib64/libOpenCL.so", "libGLES_mali.so"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail("no OpenCL library was found: install ocl-icd-libopencl1 and your GPU's OpenCL driver");
}

template <typename Function>
void look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) fail("the OpenCL library lacks {}: install a driver for OpenCL 1.2 or later", name);
}

Api load() {
  void* library = open_library();
  Api loaded;
#define CLOVE_LOOK_UP(name) look_up(library, #name, loaded.name);
  CLOVE_OPENCL_FUNCTIONS(CLOVE_LOOK_UP)
#undef CLOVE_LOOK_UP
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
