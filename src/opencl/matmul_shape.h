// How the prefill skeleton cuts up a product. See kernels/matmul.cl.
#pragma once

#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/steps.h"

namespace clove::opencl {

struct MatmulShape {
  uint32_t group = 0;
  uint32_t group_tiles = 0;
  uint32_t group_columns = 0;
  uint32_t thread_columns = 0;
  uint32_t strips = 0;  // of a team
  uint32_t stages = 0;
  uint32_t registers = 0;
};

// For `tiles` tiles of `step`, and batches of up to `columns` columns, a power of two from 32 up. With experts,
// group_columns depends only on the routing, so that one sort serves both fans.
MatmulShape matmul_shape(const steps::Projection& step, uint32_t tiles, uint32_t columns, const DeviceProfile& profile,
                         const Tuning& tuning);

}  // namespace clove::opencl
