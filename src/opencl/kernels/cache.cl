// Reads and writes the sides of a run of the cache, patch by patch. src/steps/cache_layout.h has the layout.
#include "lanes.cl"

#define RUN_POSITIONS 32

// Compile-time constants, but where a thread stores either side.
typedef struct {
  uint bits;
  uint blocks;
  bool of_keys;
} Side;

// As loaded. Loading and decoding are apart so that many loads can be in flight.
typedef struct {
  uint words[16];
  uint4 scales;  // of its positions, in order
} Patch;

// In vectors.
INLINE uint scales_at(Side side) { return side.blocks * 8 * side.bits; }
INLINE uint side_size(Side side) { return scales_at(side) + (side.bits < 16 ? 4 * side.blocks : 0); }

// The first vector of the patch that holds this quad of this position. The others follow 32 apart.
INLINE uint patch_at(Side side, uint position, uint quad) {
  const uint brick = side.of_keys ? quad / 2 % 4 : position / 8 % 4;
  const uint lane = side.of_keys ? position / 4 : quad;
  return quad / 8 * 8 * side.bits + 8 * brick + (lane + 2 * brick) % 8;
}

// The word that holds value i of both quads of a row. In f16, each vector is then one operand of matrix units.
INLINE uint word_of(Side side, uint row, uint i) {
  return side.bits == 16 ? row / 2 * 8 + i / 2 * 4 + row % 2 * 2 + i % 2 : (4 * row + i) * side.bits / 16;
}

INLINE void set_vector(Patch* patch, uint index, uint4 vector) {
  patch->words[4 * index] = vector.x;
  patch->words[4 * index + 1] = vector.y;
  patch->words[4 * index + 2] = vector.z;
  patch->words[4 * index + 3] = vector.w;
}

// Loads the patch that holds this quad of this position, from a side that starts at `vectors`. With `streams`, no
// other thread will.
INLINE void load_patch(Side side, bool streams, global const uint4* vectors, uint position, uint quad, Patch* patch) {
  global const uint4* codes = vectors + patch_at(side, position, quad);
  UNROLLED for (uint v = 0; v < 4; ++v) {
    if (v < side.bits / 4) set_vector(patch, v, streams ? load_once(codes + 32 * v) : codes[32 * v]);
  }
  if (side.bits == 16) return;
  global const uint4* scales = vectors + (scales_at(side) + quad / 8 * 4);
  patch->scales = side.of_keys ? ((global const uint2*)scales)[position / 4 % 8].xyxy : scales[position / 8 % 4];
}

// Loads only the two rows from `position` of a patch, as its first two.
INLINE void load_half_patch(Side side, global const uint4* vectors, uint position, uint quad, Patch* patch) {
  const uint later = position / (side.of_keys ? 2 : 4) % 2;
  global const uint4* codes = vectors + (patch_at(side, position, quad) + later * (side.bits / 8) * 32);
  set_vector(patch, 0, side.bits == 4 ? ((global const uint2*)codes)[later].xyxy : codes[0]);
  if (side.bits == 16) set_vector(patch, 1, codes[32]);
  if (side.bits == 16) return;
  global const uint4* scales = vectors + (scales_at(side) + quad / 8 * 4);
  patch->scales = side.of_keys ? (uint4)(((global const uint*)scales)[position / 2 % 16])
                               : ((global const uint2*)scales)[position / 4 % 8].xyxy;
}

INLINE void clear_patch(Patch* patch) {
  UNROLLED for (uint v = 0; v < 4; ++v) set_vector(patch, v, (uint4)0);
  patch->scales = 0;
}

// The f16 scales of a row's two quads.
INLINE uint row_scales(Side side, const Patch* patch, uint row) {
  const uint4 words = patch->scales;
  if (!side.of_keys) return row == 0 ? words.x : row == 1 ? words.y : row == 2 ? words.z : words.w;
  const uint word = row < 2 ? words.x : words.y;
  return row % 2 ? word >> 16 | (word & 0xFFFF0000u) : (word & 0xFFFFu) | word << 16;
}

// The quad whose codes start at this bit of a row's words. A code put into the mantissa of 2048 counts in ones, and all
// that follows is exact.
INLINE float4 scale_quad(Side side, uint4 words, uint first_bit, float scale) {
  const uint4 starts = first_bit + (uint4)(0, 1, 2, 3) * side.bits % 16u;
  const uint4 moved = select(words << (12u - starts), words >> (starts - 12u), starts > 12u);
  const float4 raised = as_float4((moved & ((1u << side.bits) - 1) << 12) | as_uint(2048.0f));
  return fma(raised, (float4)scale, (float4)(-(2048.0f + (1 << side.bits - 1)) * scale));
}

INLINE void decode_row_of_patch(Side side, const Patch* patch, uint row, float4* first, float4* second) {
  const uint4 words = (uint4)(patch->words[word_of(side, row, 0)], patch->words[word_of(side, row, 1)],
                              patch->words[word_of(side, row, 2)], patch->words[word_of(side, row, 3)]);
  if (side.bits == 16) {
    const float4 low = widen_four(words.xy);
    const float4 high = widen_four(words.zw);
    *first = (float4)(low.xz, high.xz);
    *second = (float4)(low.yw, high.yw);
  } else {
    const uint scales = row_scales(side, patch, row);
    *first = scale_quad(side, words, 0, widen_half(scales));
    *second = scale_quad(side, words, 16, widen_half(side.of_keys ? scales : scales >> 16));
  }
}

// A quad as the cache holds it.
typedef struct {
  uint4 codes;
  uint scale;
  float4 values;
} Rounded;

// With `reduces`, which must hold unless all threads have 16 bits, it reduces over the lanes of a block.
INLINE Rounded round_quad(uint bits, bool reduces, float4 values, local Lanes* lanes) {
  values = fmin(fmax(values, -LARGEST_CACHED), LARGEST_CACHED);
  const uint2 halves = (uint2)(narrow_to_halves(values.xy), narrow_to_halves(values.zw));
  Rounded rounded = {halves.xxyy >> (uint4)(0, 16, 0, 16), 0, widen_four(halves)};
  if (!reduces) return rounded;
  const float highest = lanes_max(max4(values), lanes);
  const float lowest = -lanes_max(max4(-values), lanes);
  if (bits == 16) return rounded;
  const float extreme = highest >= -lowest ? highest : lowest;
  rounded.scale = narrow_to_halves((float2)(bits == 4 ? extreme * -0.125f : fabs(extreme) * (1.0f / 127), 0));
  const float scale = widen_half(rounded.scale);
  const float half_range = 1 << bits - 1;
  const float4 steps = clamp(rint(values * (scale != 0 ? 1.0f / scale : 0.0f)), -half_range, half_range - 1);
  rounded.codes = convert_uint4(steps + half_range);
  rounded.values = steps * scale;
  return rounded;
}

INLINE void store_quad(Side side, global uint4* vectors, uint position, uint quad, Rounded rounded) {
  const uint row = (side.of_keys ? position : position / 2) % 4;
  global ushort* halves =
      (global ushort*)(vectors + patch_at(side, position, quad)) + (side.of_keys ? quad : position) % 2;
  const uint4 codes = rounded.codes;
  const uint2 pairs = codes.xz | codes.yw << side.bits;
  const uint packed[4] = {side.bits == 16  ? codes.x
                          : side.bits == 8 ? pairs.x
                                           : pairs.x | pairs.y << 8,
                          codes.y, side.bits == 16 ? codes.z : pairs.y, codes.w};
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const uint word = word_of(side, row, i);
    if (i * side.bits % 16 == 0) halves[word / 4 * 256 + word % 4 * 2] = (ushort)packed[i];
  }
  global ushort* scales = (global ushort*)(vectors + (scales_at(side) + quad / 8 * 4));
  if (side.bits < 16 && quad % 8 == 0) scales[position % RUN_POSITIONS] = (ushort)rounded.scale;
}
