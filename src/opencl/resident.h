// A model's memory on a device.
#pragma once

#include "opencl/kv_cache.h"
#include "opencl/weights.h"
#include "opencl/workspace.h"

namespace clove::opencl {

struct Resident {
  // Of the steps that are marked. The weights are yet to be uploaded. See KvCache for `cache_layout`.
  Resident(Device& opened, const steps::Model& steps, std::vector<bool> marked, const steps::Capacity& settled,
           const steps::Capacity& cache_layout)
      : device(opened),
        model(steps),
        runs(std::move(marked)),
        capacity(settled),
        laid_out(cache_layout),
        arena(device),
        weights(device, arena, model, runs),
        cache(device, arena, model, runs, capacity, laid_out),
        workspace(device, arena, model.widths.size()) {}

  // A twin, which shares the other's matrices and nothing else. Steps take the same programs in both.
  Resident(const Resident& other, const steps::Model& steps, std::vector<bool> marked)
      : device(other.device),
        model(steps),
        runs(std::move(marked)),
        capacity(other.capacity),
        laid_out(other.laid_out),
        arena(device),
        weights(other.weights, arena, model, runs),
        cache(device, arena, model, runs, capacity, laid_out),
        workspace(device, arena, model.widths.size()) {}

  Device& device;
  const steps::Model& model;
  std::vector<bool> runs;  // for each step, whether it is here
  steps::Capacity capacity;
  steps::Capacity laid_out;
  Arena arena;
  Weights weights;
  KvCache cache;
  Workspace workspace;
};

}  // namespace clove::opencl
