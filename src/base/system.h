// What the operating system gives besides files.
#pragma once

#include <cstdint>
#include <filesystem>

namespace clove {

// Code that is loaded at run time. It stays until the process ends.
class SharedLibrary {
 public:
  // That very file: no folder is searched for it. An Error names the cause.
  explicit SharedLibrary(const std::filesystem::path& path);

  // From the places where this system keeps it, which never include the working directory. An Error if there is none.
  static SharedLibrary opencl();

  // Null if it has no such function.
  [[nodiscard]] void* find(const char* name) const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

uint64_t physical_memory();

}  // namespace clove
