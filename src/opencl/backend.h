#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/callbacks.h"
#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::opencl {

struct BackendOptions {
  DeviceProfile profile;
  std::optional<Tuning> tuning;  // by default, the device's
  steps::Capacity capacity;
  std::filesystem::path cache_folder;  // empty to keep no built programs
  bool times_steps = false;
  Log log = ignore_log;
};

// Puts the model on the device. `model` must outlive the backend.
std::unique_ptr<steps::Backend> load_model(const steps::Model& model, const BackendOptions& options,
                                           const Progress& progress);

}  // namespace clove::opencl
