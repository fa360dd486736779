#pragma once

#include "opencl/processor.h"

namespace clove::opencl {

// Arm's, Qualcomm's and AMD's dot products follow no common standard, and only some AMD chips have one. So each is
// tried first, and gives way to the plain form unless it builds and gets the right sums.
Dot working_dot(const Options& options);

}  // namespace clove::opencl
