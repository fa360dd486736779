// The jobs that are about a model's kernels, not its text. Where the settings find no GPU, they take any OpenCL device.
#pragma once

#include "engine/loading.h"
#include "opencl/tuner.h"

namespace clove::engine {

// A pack of all that the model needs under these settings, at any batch size and with any context up to theirs.
std::vector<opencl::Entry> build_pack(const steps::Model& model, const Settings& settings, const Progress& progress);

// Checks the model's programs anew, whatever has been found of them before: those of every batch, or of three sizes.
// It returns what then runs where.
std::string check_kernels(const steps::Model& model, const Settings& settings, bool every_batch,
                          const std::function<void(const opencl::Finding&)>& report, const Progress& progress);

// Tunes the device on this model, and keeps the result for later loads. It returns the changes to the defaults.
std::string tune(const steps::Model& model, const Settings& settings, double seconds,
                 const std::function<void(const opencl::TuningTrial&)>& tell);

// The device that these jobs take.
opencl::DeviceProfile device_for_kernels(const Settings& settings);

}  // namespace clove::engine
