#include "opencl/supply.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "steps/packed_layout.h"

namespace clove::opencl {
namespace {

static_assert(steps::kPackedLayoutVersion == 1, "libraries read this layout: raise CLOVE_KERNEL_INTERFACE with it");

bool is_whole(const clove_multiply& entry) {
  return entry.kernel != nullptr && entry.format != nullptr && entry.code != nullptr && entry.code_size != 0 &&
         entry.group_size != 0 && entry.group_strips != 0 && (entry.experts != 0 || entry.group_columns != 0);
}

Supply read_library(const std::filesystem::path& path, const DeviceProfile& profile) {
  const auto ask = reinterpret_cast<decltype(&clove_kernels_for)>(SharedLibrary(path).find("clove_kernels_for"));
  if (ask == nullptr) return {{.damage = "has no function clove_kernels_for"}};
  const clove_kernels* given = ask(profile.name.c_str(), profile.driver.c_str());
  if (given == nullptr) return {{.damage = fmt::format("has nothing for {} with {}", profile.name, profile.driver)}};
  if (given->interface_version != CLOVE_KERNEL_INTERFACE) {
    return {{.damage = fmt::format("is written for kernel interface {}, not {}", given->interface_version,
                                   CLOVE_KERNEL_INTERFACE)}};
  }
  Supply supply = {.multiplies = {given->multiplies, given->multiplies + given->multiply_count}};
  if (given->pack != nullptr) supply.pack = read_container({static_cast<const char*>(given->pack), given->pack_size});
  if (std::erase_if(supply.multiplies, std::not_fn(is_whole)) > 0)
    supply.pack.damage = "has a multiply with a field that is null or zero";
  return supply;
}

}  // namespace

const clove_multiply* Supply::multiply(gguf::Format format, bool experts, steps::Role role) const {
  const auto found = std::ranges::find_if(multiplies, [&](const clove_multiply& entry) {
    return entry.format == gguf::info(format).name && (entry.experts != 0) == experts &&
           (entry.prefill != 0) == (role == steps::Role::prefill);
  });
  return found == multiplies.end() || !gguf::is_quantized(format) ? nullptr : &*found;
}

bool is_library(const std::filesystem::path& path) { return path.extension() == ".so" || path.extension() == ".dll"; }

Supply read_supply(const std::filesystem::path& path, const DeviceProfile& profile) {
  const MappedFile file(path);
  if (!is_library(path)) return {read_container(as_text(file.bytes()))};
  try {
    return read_library(path, profile);
  } catch (const Error& error) {
    return {{.damage = fmt::format("does not load ({})", error.what())}};
  }
}

}  // namespace clove::opencl
