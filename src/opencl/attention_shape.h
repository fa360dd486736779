// How the attention kernels cut up their work.
#pragma once

#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/steps.h"

namespace clove::opencl {

// A power of two, 32 at least.
uint32_t padded_size(const steps::Attention& step);

// It holds a head, a quad to a thread.
inline uint32_t smallest_group(const steps::Attention& step) { return padded_size(step) / 4; }

// On matrix units, `count` teams share a head. See kernels/team_attention.cl.
struct HeadParts {
  uint32_t count = 1;
  uint32_t blocks = 1;
};

// See kernels/tile.cl and kernels/softmax_state.cl. Only the heads and columns of a group depend on the batch.
struct DecodeShape {
  bool on_matrix_units = false;
  uint32_t group = 0;
  HeadParts parts;
  uint32_t tile_positions = 0;
  uint32_t slice_positions = 0;
  uint32_t heads = 0;          // of a group, where the cache is split
  uint32_t unsplit_heads = 0;  // and where it is not
  uint32_t columns = 0;        // of a draft, that a group takes where the cache is split
  uint32_t unsplit_tiles = 0;
  uint32_t most_splits = 0;
  uint32_t registers = 0;
  uint32_t window = 0;
  size_t state_bytes = 0;  // of all heads of one column in one split

  [[nodiscard]] uint32_t splits(uint32_t position) const;

  // Of the local memory that a group's phases take in turn.
  [[nodiscard]] uint32_t shared_vectors(uint32_t group_queries) const;
};

DecodeShape decode_shape(const steps::Attention& step, uint32_t columns, const DeviceProfile& profile,
                         const Tuning& tuning);

// See kernels/attend_on_matrix_units.cl.
struct TeamShape {
  uint32_t group = 0;
  HeadParts parts;
  uint32_t columns = 0;  // of a group
};

TeamShape team_shape(const steps::Attention& step, const Tuning& tuning);

}  // namespace clove::opencl
