#include "base/system.h"

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"

namespace clove {

SharedLibrary::SharedLibrary(const std::filesystem::path& path) {
  const std::filesystem::path whole = std::filesystem::absolute(path).make_preferred();
  handle_ = LoadLibraryExW(whole.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32);
  const std::error_code cause = last_error();
  if (handle_ == nullptr) fail("{}: {}", whole.string(), cause.message());
}

SharedLibrary SharedLibrary::opencl() {
  void* handle = LoadLibraryExW(L"OpenCL.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (handle == nullptr) fail("no OpenCL library was found: install your GPU's driver from its maker");
  return SharedLibrary(handle);
}

void* SharedLibrary::find(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

uint64_t physical_memory() {
  MEMORYSTATUSEX status{sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

// Huge pages would take a privilege that users lack.
Pages allocate_pages(size_t bytes) {
  return {static_cast<uint8_t*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)),
          [](void* pages) { VirtualFree(pages, 0, MEM_RELEASE); }};
}

ArmExtensions arm_extensions() {
  // Older headers lack these names.
  constexpr DWORD kDotProducts = 43;   // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
  constexpr DWORD kInt8Matrices = 66;  // PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE
  return {.dot_products = IsProcessorFeaturePresent(kDotProducts) != FALSE,
          .int8_matrices = IsProcessorFeaturePresent(kInt8Matrices) != FALSE};
}

// The console's code page can stay, since fmt::print writes to a console in UTF-16.
void prepare_standard_streams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  if (GetConsoleMode(console, &mode) != FALSE) SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool errors_go_to_terminal() {
  DWORD mode = 0;
  GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
  return (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

std::filesystem::path default_cache_folder() {
  const wchar_t* local = _wgetenv(L"LOCALAPPDATA");
  if (local != nullptr && *local != L'\0') return std::filesystem::path(local) / "clove";
  fail("there is no folder for the cache: set LOCALAPPDATA, or give --cache-dir");
}

}  // namespace clove
