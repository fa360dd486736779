// What drivers do that no query tells. The faults of their compilers are met by the self-check, not listed here.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace clove::opencl {

// Kernels index a buffer with 32 bits, and some drivers do so with signed offsets.
inline constexpr uint64_t kAddressableBytes = uint64_t{1} << 30;

// Qualcomm's extension names a wave "half" or "full", and gives no size.
inline constexpr uint32_t kHalfWave = 64;

struct Quirks {
  uint32_t compilers = 1;                // builds at a time: some drivers crash with more, and each takes memory
  bool takes_register_limit = false;     // as a build option
  bool understates_group_limit = false;  // gives 256 as every kernel's largest group, yet runs more
};

inline constexpr Quirks kNvidiaDriver = {.compilers = 3, .takes_register_limit = true, .understates_group_limit = true};

// What the table of tunings goes by. Either is empty if it is not known.
struct Family {
  std::string vendor;
  std::string architecture;
};

// From a GPU's name, vendor and version, as its driver gives them.
Family identify(std::string_view name, std::string_view vendor, std::string_view version);

}  // namespace clove::opencl
