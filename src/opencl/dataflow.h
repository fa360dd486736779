// Works out in which forms each step has to leave its result. See kernels/activations.cl.
#pragma once

#include <cstddef>
#include <optional>

#include "steps/steps.h"

namespace clove::opencl {

struct Encoding {
  bool codes = false;
  bool floats = false;

  // Of one column.
  [[nodiscard]] size_t bytes(uint32_t blocks) const {
    return size_t{blocks} * (16 + (codes ? 32 : 0) + (floats ? 128 : 0));
  }
};

// What the weights of `step` read.
Encoding encoding_for(const steps::Projection& step);

struct Needs {
  bool values = true;
  std::optional<size_t> encoded_for;  // a projection
};

// A step encodes its result for the first projection that reads it, if that comes before `end` and the step
// `can_encode`. Any other reader needs the plain values.
Needs needs_of(const steps::Model& model, size_t step, size_t end, bool can_encode);

}  // namespace clove::opencl
