#include "base/system.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"

namespace clove {
namespace {

#ifdef __ANDROID__
// Apps get a library by the name that their manifest declares, and `adb shell` by its path.
constexpr std::array kOpenclLibraries = {
    "libOpenCL.so",
    "libGLES_mali.so",
    "libPVROCL.so",
    "/vendor/lib64/libOpenCL.so",
    "/vendor/lib64/egl/libGLES_mali.so",
    "/vendor/lib64/libPVROCL.so",
};
constexpr std::string_view kOpenclRemedy =
    "name it in the app's manifest with uses-native-library, or in a shell set LD_LIBRARY_PATH=/vendor/lib64";

// Apps have no HOME, and that of `adb shell` is not writable.
constexpr const char* kHomeVariable = "TMPDIR";
#else
constexpr std::array kOpenclLibraries = {"libOpenCL.so.1", "libOpenCL.so"};
constexpr std::string_view kOpenclRemedy = "install ocl-icd-libopencl1 and your GPU's OpenCL driver";
constexpr const char* kHomeVariable = "HOME";
#endif

}  // namespace

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}", dlerror());
}

SharedLibrary SharedLibrary::opencl() {
  for (const char* name : kOpenclLibraries) {
    if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle);
  }
  fail("no OpenCL library was found: {}", kOpenclRemedy);
}

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

uint64_t physical_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

Pages allocate_pages(size_t bytes) {
  Pages pages(static_cast<uint8_t*>(std::aligned_alloc(kHugePage, bytes)), std::free);
  if (pages) madvise(pages.get(), bytes, MADV_HUGEPAGE);  // only a hint
  return pages;
}

ArmExtensions arm_extensions() {
#ifdef __aarch64__
  return {.dot_products = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .int8_matrices = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#else
  return {};
#endif
}

void prepare_standard_streams() {}

bool errors_go_to_terminal() { return isatty(STDERR_FILENO) != 0; }

std::filesystem::path default_cache_folder() {
  // The XDG specification says to ignore a relative path.
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return std::filesystem::path(cache) / "clove";
  const char* home = std::getenv(kHomeVariable);
  if (home != nullptr && *home != '\0') return std::filesystem::path(home) / ".cache" / "clove";
  fail("there is no folder for the cache: set {}, or give --cache-dir", kHomeVariable);
}

}  // namespace clove
