// Works out in which forms each step has to leave its result. See kernels/activations.cl.
#pragma once

#include <cstddef>
#include <vector>

#include "steps/steps.h"

namespace clove::opencl {

struct Encoding {
  bool codes = false;
  bool bfloats = false;
  bool floats = false;
  uint32_t woven = 0;

  [[nodiscard]] bool any() const { return codes || bfloats || floats || woven != 0; }

  // Of one column.
  [[nodiscard]] size_t bytes(uint32_t blocks) const;
};

// Where the forms lie, in vectors of 16 bytes.
struct EncodedLayout {
  EncodedLayout(const Encoding& encoding, uint32_t blocks);

  // From the start of a column.
  uint32_t codes_at;
  uint32_t bfloats_at;
  uint32_t floats_at;
  uint32_t size;

  // From the start of the first column.
  uint32_t woven_codes_at;
  uint32_t woven_scales_at;
};

struct Needs {
  bool values = false;
  std::vector<size_t> encoded_for;  // projections, which all have the same norm gains or none
};

// What the steps from `first` on need of `value` as it is before them. It is encoded for its first readers, as far
// as they come before `end` and can share an encoding. Any other reader needs the plain values.
Needs needs_of(const steps::Model& model, steps::Value value, size_t first, size_t end);

}  // namespace clove::opencl
