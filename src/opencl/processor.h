#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/callbacks.h"
#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/processor.h"

namespace clove::opencl {

struct Options {
  DeviceProfile profile;
  std::optional<Tuning> tuning;        // by default, the device's
  std::filesystem::path cache_folder;  // empty to keep no built programs
  bool times_steps = false;
  Log log = ignore_log;
};

// For each of a model's steps.
struct Holding {
  std::vector<bool> runs;   // on this device, in some role
  std::vector<bool> lends;  // its weights to the CPU, if the device shares the host's memory
};

struct Opened {
  std::unique_ptr<steps::Processor> processor;
  steps::StripTable lent;  // lasts as long as the processor
};

// Puts the steps on the device. `model` must outlive the processor, and `capacity` is one that settle() gave.
Opened open(const steps::Model& model, const Holding& holding, const steps::Capacity& capacity, const Options& options,
            const Progress& progress);

}  // namespace clove::opencl
