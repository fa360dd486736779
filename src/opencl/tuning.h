// The sizes that suit a kind of device. They change speed and the order of additions, never what is computed.
#pragma once

#include <cstdint>

#include "opencl/profile.h"

namespace clove::opencl {

// Of the decode skeleton.
struct MatvecTuning {
  uint32_t smallest_group = 0;
  uint32_t columns = 0;         // of a group with dot products; wider batches take several groups
  uint32_t row_parts = 0;       // that a tile is cut into at most, where units would be idle
  uint32_t unit_vectors = 0;    // of weights, 16 bytes each, that a compute unit should have in flight
  uint32_t widest_prompt = 0;   // that dense steps take in this skeleton, where the other would wait on latency
  uint32_t team_registers = 0;  // of a thread on matrix units, for its loads in flight; zero where there are none
};

// Of the prefill skeleton. The first three are upper limits.
struct MatmulTuning {
  uint32_t group = 0;
  uint32_t group_columns = 0;
  uint32_t thread_columns = 0;
  uint32_t unit_threads = 0;  // below this many for each compute unit, threads take less work each
  uint32_t stages = 0;        // turns in local memory
  uint32_t registers = 128;
};

// Of decode attention. The first three are upper limits.
struct AttentionTuning {
  uint32_t group = 0;
  uint32_t heads = 0;           // that share one read of the cache
  uint32_t unsplit_heads = 0;   // the same for a shallow cache
  uint32_t unsplit_values = 0;  // of one head's keys, up to which a cache is shallow
  uint32_t unit_threads = 0;    // that the splits give each compute unit
  uint32_t part_blocks = 0;     // of a head, for a team on matrix units
};

struct Tuning {
  uint32_t largest_group = 0;
  uint32_t plain_group = 0;   // of the kernels that have no size of their own below
  uint32_t unit_threads = 0;  // that keep one compute unit busy

  MatvecTuning matvec;
  MatmulTuning matmul;
  MatmulTuning paired_matmul;  // where a thread takes two strips, and with experts

  AttentionTuning attention;
  uint32_t query_sharers = 1;  // 2 halves a thread's sums in prefill attention: see kernels/attend_prefill.cl

  // Each is 0 or 1, and counts only where the device has it.
  uint32_t images = 0;           // projections read their weights' codes through images
  uint32_t wide_sub_groups = 0;  // twice as wide as the profile's
  uint32_t replays = 0;          // generated tokens run from command buffers

  uint32_t micro_batch = 0;

  // Launches in one submission. Long ones freeze a shared screen.
  uint32_t decode_flush = 0;
  uint32_t prefill_flush = 0;
};

inline constexpr uint32_t kSmallestGroup = 32;

// Whether it is so large that it needs wide batches, and that no CPU keeps up with it.
bool is_large_gpu(const DeviceProfile& profile);

Tuning default_tuning(const DeviceProfile& profile);

// With no group larger than `largest`, a power of two from kSmallestGroup up.
Tuning limit_groups(Tuning tuning, uint32_t largest);

}  // namespace clove::opencl
