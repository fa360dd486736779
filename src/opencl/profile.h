// What a device can do, as data. Everything else decides from this, so lowering a field lowers the limit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opencl/api.h"
#include "opencl/quirks.h"

namespace clove::opencl {

enum class Features {
  native,    // all that the device has
  portable,  // int8 dot products and shuffles, within a phone's limits
  baseline,  // OpenCL C 1.2 with no extension
};

// Whose spelling of the 4-way int8 dot product the kernels use.
enum class Dot { plain, ptx, khronos, arm, qualcomm, amd };

// Whose spelling of a shuffle within a sub-group they use, where there is no PTX.
enum class Shuffle { none, khronos, qualcomm };

// Whose way of asking for a width of sub-group.
enum class WidthControl { none, intel, qualcomm };

// What a program may use.
struct Capabilities {
  Dot dot = Dot::plain;
  bool ptx = false;         // inline PTX for shuffles and f16 conversion
  bool ptx_extras = false;  // and for cache hints, copies in the background and byte permutation
  bool matrix_units = false;
  Shuffle shuffle = Shuffle::none;  // kernels need sub-groups of eight or more, which the self-check sees to
  WidthControl width_control = WidthControl::none;
  uint32_t width = 0;  // of a sub-group, where it can be asked for; a profile has the narrowest that suits
  bool fp16 = false;

  auto operator<=>(const Capabilities&) const = default;  // NOLINT(modernize-use-nullptr,readability-implicit-*): false
};

struct DeviceProfile {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string name;
  std::string driver;  // the platform and its version, and the driver's version
  Family family;
  std::string language = "CL1.2";  // the newest OpenCL C that it takes
  bool is_gpu = false;
  bool shares_host_memory = false;
  uint32_t compute_units = 0;
  uint64_t memory = 0;
  uint64_t largest_buffer = 0;
  uint64_t ordinary_buffer = UINT64_MAX;  // where it is set, larger ones can be had through cl_qcom_large_buffer
  uint64_t image_texels = 0;              // of an image over a buffer; zero where there are none
  uint64_t local_memory = 0;
  uint32_t largest_group = 0;  // a power of two
  uint32_t registers = 255;    // of a thread
  bool performance_hint = false;
  bool command_buffers = false;
  Capabilities capabilities;
  Quirks quirks;
};

// In the drivers' order, which is that of `opencl:N`. An Error if there are none.
std::vector<DeviceProfile> list_devices();

// `choice` is "opencl" for the best device, or "opencl:N".
DeviceProfile choose_device(std::string_view choice);

DeviceProfile restrict_to(Features features, DeviceProfile profile);

// What a device lets Clove use, in words.
std::string describe_features(const DeviceProfile& profile);

}  // namespace clove::opencl
