#pragma once

#include <cstdint>

#include "flags.h"
#include "steps/backend.h"

namespace clove::app {

struct SamplingFlags {
  void declare(Flags& flags);

  // A UsageError for a value out of range. A seed of -1 becomes a random one.
  [[nodiscard]] steps::Sampling settings() const;

  steps::Sampling sampling;
  int top_k = static_cast<int>(sampling.top_k);
  int penalty_window = static_cast<int>(sampling.penalty_window);
  int64_t seed = -1;
};

}  // namespace clove::app
