// Judges a device's result by samples of the reference's.
#pragma once

#include <optional>

#include "opencl/encoded_values.h"

namespace clove::opencl {

struct Sample {
  uint32_t column = 0;
  uint32_t index = 0;
  double expected = 0;
  double size = 0;  // that this value has on other inputs, if that has been worked out
};

struct Verdict {
  std::string fault;       // empty if the result is right; otherwise it completes "the kernels ..."
  double error = 0;        // the root mean square, as a share of the values' size
  bool conclusive = true;  // not where the weights give no finite result
};

// The errors' root mean square is within these, and none is over six times that. Each is some four times the rounding
// that kernels show, and below what one lost block of the longest rows does.
inline constexpr double kExactTolerance = 0.005;   // integer sums, scaled in floats
inline constexpr double kRoundedTolerance = 0.02;  // bf16 weights, int8 queries, or a library's own arithmetic

// Every value must be finite, too.
Verdict compare(const Readout& readout, std::span<const Sample> samples, double tolerance);

// The index within its column of a value that is not finite.
std::optional<uint32_t> find_not_finite(const Readout& readout);

}  // namespace clove::opencl
