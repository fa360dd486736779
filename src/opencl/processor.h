#pragma once

#include <memory>
#include <optional>

#include "base/callbacks.h"
#include "opencl/kernel_store.h"
#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/processor.h"

namespace clove::opencl {

// What became of one step's programs, when they were built and checked.
struct Finding {
  std::string step;
  steps::Role role;
  uint32_t columns;
  std::string kernels;
  std::string variant;
  double error = 0;   // as a share of the values' size
  std::string fault;  // empty if they are right
};

struct Options {
  DeviceProfile profile;
  std::optional<Tuning> tuning;        // by default, the device's
  std::shared_ptr<KernelStore> store;  // null to keep nothing
  bool checks = true;                  // each program, before its first use
  bool falls_back = true;              // if not, a step that fails in its first variant is unbuildable
  uint32_t first_prompt = 0;           // its tokens, if they are known: compiling then starts while the weights load
  bool times_steps = false;
  Log log = ignore_log;
  std::function<void(const Finding&)> report = [](const Finding&) {};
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
