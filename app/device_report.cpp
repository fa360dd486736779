#include "device_report.h"

#include <fmt/core.h>

namespace clove::app {

void print_device_details(const opencl::DeviceProfile& device) {
  fmt::print("  {}\n", device.driver);
  fmt::print("  {}, {} compute units, {} MiB\n", device.is_gpu ? "GPU" : "not a GPU", device.compute_units,
             device.memory >> 20);
  fmt::print("  limits: buffers of {} MiB, groups of {}, {} KiB of local memory\n", device.largest_buffer >> 20,
             device.largest_group, device.local_memory >> 10);
  fmt::print("  has: {}\n", opencl::describe_features(device));
}

}  // namespace clove::app
