#include "base/system.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"

namespace clove {

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}", dlerror());
}

SharedLibrary SharedLibrary::opencl() {
  for (const char* name : {"libOpenCL.so.1", "libOpenCL.so", "/vendor/lib64/libOpenCL.so", "libGLES_mali.so"}) {
    if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle);
  }
  fail("no OpenCL library was found: install ocl-icd-libopencl1 and your GPU's OpenCL driver");
}

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

uint64_t physical_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

}  // namespace clove
