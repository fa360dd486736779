// From settings to a backend: finds the device, has the placement planned, and opens both sides.
#pragma once

#include "engine/gpu_options.h"

namespace clove::engine {

struct Loaded {
  std::unique_ptr<steps::Backend> backend;
  uint64_t planned_device_memory = 0;  // with the cache that fitting left room for
};

// `model` must outlive it. It is refused before any weights load if it cannot have `least_context` tokens.
Loaded load(const steps::Model& model, const Settings& settings, uint32_t least_context, const Progress& progress);

// The same with options that gpu_options() gave.
Loaded load(const steps::Model& model, const Settings& settings, std::optional<opencl::Options> gpu,
            uint32_t least_context, const Progress& progress);

}  // namespace clove::engine
