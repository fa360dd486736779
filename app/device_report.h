#pragma once

#include "opencl/profile.h"

namespace clove::app {

// Prints the driver, the limits and the features, on indented lines.
void print_device_details(const opencl::DeviceProfile& device);

}  // namespace clove::app
