// What a device can do, as data. Everything else decides from this, so lowering a field lowers the limit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opencl/api.h"

namespace clove::opencl {

enum class Features {
  native,    // all that the device has
  portable,  // int8 dot products and shuffles, within a phone's limits
  baseline,  // OpenCL C 1.2 with no extension
};

// Whose spelling of the 4-way int8 dot product the kernels use.
enum class Dot { plain, ptx, khronos, arm, qualcomm, amd };

struct Capabilities {
  Dot dot = Dot::plain;
  bool ptx = false;         // inline PTX for shuffles and f16 conversion
  bool ptx_extras = false;  // and for cache hints, copies in the background and byte permutation
  bool matrix_units = false;
  bool sub_group_shuffle = false;  // in sub-groups known to be a multiple of eight wide
  bool fp16 = false;
};

struct DeviceProfile {
  cl_device_id id = nullptr;
  std::string name;
  std::string driver;  // the platform and its version, and the driver's version
  bool is_gpu = false;
  bool shares_host_memory = false;
  uint32_t compute_units = 0;
  uint64_t memory = 0;
  uint64_t largest_buffer = 0;
  uint64_t local_memory = 0;
  uint32_t largest_group = 0;  // a power of two
  uint32_t registers = 255;    // of a thread
  uint32_t compilers = 1;      // builds at a time: some drivers crash with more, and each takes tens of megabytes
  Capabilities capabilities;

  // NVIDIA's compiler takes a register limit. Its driver gives 256 as every kernel's largest group, yet runs more.
  bool nvidia_driver = false;
};

// In the drivers' order, which is that of `opencl:N`. An Error if there are none.
std::vector<DeviceProfile> list_devices();

// `choice` is "opencl" for the best device, or "opencl:N".
DeviceProfile choose_device(std::string_view choice);

DeviceProfile restrict_to(Features features, DeviceProfile profile);

}  // namespace clove::opencl
