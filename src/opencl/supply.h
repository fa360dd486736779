// What --kernel-pack names: a pack, or a library that gives one and kernels of its own.
#pragma once

#include <filesystem>

#include "base/callbacks.h"
#include "clove/kernel_library.h"
#include "gguf/format.h"
#include "opencl/container.h"
#include "opencl/profile.h"
#include "steps/backend.h"

namespace clove::opencl {

struct Supply {
  Contents pack;
  std::vector<clove_multiply> multiplies;

  // Null if there is none.
  [[nodiscard]] const clove_multiply* multiply(gguf::Format format, bool experts, steps::Role role) const;
};

// Only a file that ends in .so or .dll is run as a library.
bool is_library(const std::filesystem::path& path);

// It is an Error if there is no such file. Any other fault is
// told as the pack's damage.
Supply read_supply(const std::filesystem::path& path, const DeviceProfile& profile);

}  // namespace clove::opencl
