#include "opencl/attention_shape.h"

#include <algorithm>
#include <bit>

#include "opencl/program_source.h"
#include "steps/backend.h"
#include "steps/cache_layout.h"

namespace clove::opencl {
namespace {

using steps::Attention;

constexpr uint32_t kTeam = 32;
constexpr uint32_t kVectorBytes = 16;
constexpr uint32_t kLongestTile = 256;  // longer ones would leave shallow caches to few threads

uint32_t largest_divisor(uint32_t number, uint32_t limit) {
  uint32_t divisor = std::min(number, limit);
  while (number % divisor != 0) --divisor;
  return divisor;
}

// As the DecodeScratch of kernels/tile.cl, or a little more.
size_t local_bytes(const Attention& step, const DecodeShape& shape, uint32_t heads, uint32_t columns = 1) {
  const uint32_t quads = padded_size(step) / 4;
  const uint32_t states = columns * heads * shape.tile_positions / shape.slice_positions;
  return size_t{kVectorBytes} *
         (2 * columns * quads + states + shape.shared_vectors(columns * heads) + shape.group / 4 + 4);
}

}  // namespace

uint32_t padded_size(const Attention& step) { return std::bit_ceil(steps::cached_size(step)); }

uint32_t DecodeShape::splits(uint32_t position) const {
  const uint32_t tiles =
      (window == 0 ? position : std::min(position, window + tile_positions - 2)) / tile_positions + 1;
  return tiles <= unsplit_tiles ? 1 : std::min(tiles, most_splits);
}

uint32_t DecodeShape::shared_vectors(uint32_t group_queries) const {
  const uint32_t queries = group_queries * 8 * group * parts.blocks / tile_positions;
  const uint32_t slices = tile_positions / slice_positions;
  const uint32_t work = on_matrix_units
                            ? (parts.count > 1 ? 4 * group : 0)
                            : queries + group_queries * (group / 2 + 1) + divide_up(9 * group_queries * slices, 4U);
  return std::max({queries + group * 9 / 8, work, queries * slices});
}

DecodeShape decode_shape(const Attention& step, uint32_t columns, const DeviceProfile& profile, const Tuning& tuning) {
  const AttentionTuning& sizes = tuning.attention;
  const uint32_t blocks = padded_size(step) / 32;
  DecodeShape shape = {
      .on_matrix_units = profile.capabilities.matrix_units, .slice_positions = 8, .window = step.window};
  // Large heads need many threads to be prepared soon. Small groups leave local memory for more heads.
  const uint32_t largest = std::min(sizes.group, std::max(padded_size(step), 128U) * (shape.on_matrix_units ? 2 : 1));
  shape.group = std::max(largest, smallest_group(step));
  if (shape.on_matrix_units) {
    shape.parts.count = std::clamp(blocks / sizes.part_blocks, 1U, shape.group / kTeam);
    shape.parts.blocks = blocks / shape.parts.count;
    shape.slice_positions = 32;
  }
  shape.tile_positions = std::min(shape.group * shape.parts.blocks / blocks, kLongestTile);
  shape.group = shape.tile_positions * blocks / shape.parts.blocks;

  const uint32_t sharing = step.heads / step.kv_heads;
  uint32_t fitting = sizes.heads;
  while (fitting > 1 && local_bytes(step, shape, fitting) > profile.local_memory) --fitting;
  shape.heads = largest_divisor(sharing, fitting);
  shape.columns = step.window == 0 ? std::min(fitting / shape.heads, columns) : 1;
  while (shape.columns > 1 && local_bytes(step, shape, shape.heads, shape.columns) > profile.local_memory)
    --shape.columns;
  const uint32_t unit_heads = columns > 1 ? step.heads * columns / profile.compute_units : 0;
  shape.unsplit_heads = largest_divisor(sharing, std::min(fitting, std::max(sizes.unsplit_heads, unit_heads)));
  shape.unsplit_tiles = std::max(sizes.unsplit_values / padded_size(step) / shape.tile_positions, 1U);

  const uint32_t unit_groups = std::max(sizes.unit_threads / shape.group, 1U);
  shape.registers = std::max(kUnitRegisters / (unit_groups * shape.group), 128U);
  shape.state_bytes = size_t{step.heads} * (steps::cached_size(step) / 4 + 2) * kVectorBytes;
  const uint64_t fitting_splits = profile.largest_buffer / steps::kWidestDecode / shape.state_bytes;
  const uint32_t filling_splits = profile.compute_units * unit_groups / (step.heads / shape.heads);
  shape.most_splits = std::max(std::min<uint32_t>(filling_splits, fitting_splits), 2U);
  shape.most_splits = shape.splits(UINT32_MAX / 2);
  return shape;
}

TeamShape team_shape(const Attention& step, const Tuning& tuning) {
  constexpr uint32_t kPartBlocks = 4;  // past it, the sums outgrow a thread's registers
  constexpr uint32_t kTeamQueries = 16;
  const uint32_t blocks = steps::cached_size(step) / 32;
  const uint32_t parts = std::bit_ceil(divide_up(blocks, kPartBlocks));
  const uint32_t group = std::max(tuning.paired_matmul.group, parts * kTeam);
  return {group, {parts, divide_up(blocks, parts)}, group / kTeam / parts * kTeamQueries};
}

}  // namespace clove::opencl
