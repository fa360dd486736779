// From settings to the OpenCL device that they name, with its limits, its tuning and its store of kernels.
#pragma once

#include "engine/settings.h"
#include "opencl/processor.h"

namespace clove::engine {

// Nothing if the settings lead to the CPU. They fill in the places of `store`.
std::optional<opencl::Options> gpu_options(const Settings& settings, opencl::StoreSettings store = {});

}  // namespace clove::engine
