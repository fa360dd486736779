// Searches for the tuning that suits a device, by timing a model's first layers.
#pragma once

#include "opencl/processor.h"

namespace clove::opencl {

struct TuningTrial {
  std::string change;    // as "name=value"
  std::string workload;  // in words
  double speed_up = 0;   // against the best so far
  bool taken = false;
  std::string fault;  // why it was not timed
};

// Starts from the options' tuning, and changes one knob at a time. A candidate counts only if its programs pass the
// self-check. None is started after `seconds`. `tell` may throw to stop it.
Tuning tune(const steps::Model& model, const steps::Capacity& capacity, Options options, double seconds,
            const std::function<void(const TuningTrial&)>& tell);

// The changes to the defaults that a store holds for this profile: the pack's, or else the cache's.
std::string stored_tuning(const KernelStore& store, Features features, const Log& log);
Entry tuning_entry(Features features, const std::string& changes);

}  // namespace clove::opencl
