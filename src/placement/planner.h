// Decides a placement from what the user asks, what memory allows, and what timings say. It runs nothing itself.
#pragma once

#include <optional>

#include "base/callbacks.h"
#include "placement/timings.h"

namespace clove::placement {

// What is given is forced.
struct Wishes {
  std::optional<Side> prefill;
  std::optional<Side> decode;
  std::optional<Side> attention;              // of generated tokens
  std::optional<uint32_t> gpu_layers;         // the last ones, of which the head is the very last
  std::optional<uint32_t> cpu_expert_layers;  // the first ones

  [[nodiscard]] bool needs_gpu() const { return prefill == Side::gpu || decode == Side::gpu || attention == Side::gpu; }
  [[nodiscard]] bool leaves_a_choice() const { return gpu_layers != 0 && !(prefill && decode && attention); }
};

struct Memory {
  uint64_t device = 0;  // for weights and cache
  uint64_t host = 0;
  bool shared = false;  // what the device takes is the host's too, and the CPU can read it
  steps::Capacity capacity;
};

// The weights and the cache of the steps that ever run on `side`, leaving out what is streamed or borrowed.
uint64_t bytes_on(Side side, const steps::Model& model, const Placement& placement, const Memory& memory);

// Without timings, the GPU is taken to be faster. It logs its reasons as details.
Placement plan(const steps::Model& model, const Wishes& wishes, const Memory& memory,
               const std::optional<Timings>& timings, const Log& log);

}  // namespace clove::placement
