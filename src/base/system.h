// What the operating system gives besides files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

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

inline constexpr size_t kHugePage = 2 << 20;

using Pages = std::unique_ptr<uint8_t, void (*)(void*)>;

// `bytes` is a multiple of kHugePage. The pages are huge where the system offers that. Null if memory is short.
Pages allocate_pages(size_t bytes);

// What an Arm processor has beyond NEON. All false on others.
struct ArmExtensions {
  bool dot_products = false;
  bool int8_matrices = false;
};

ArmExtensions arm_extensions();

// For programs, before any input or output: the standard streams then carry bytes unchanged.
void prepare_standard_streams();

// Whether standard error is a terminal that takes escape sequences.
bool errors_go_to_terminal();

}  // namespace clove
