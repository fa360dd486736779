// What the attention stages share: the step's constants, its pages, and what becomes of scores and sums.
//
// Kernels read whole patches, and so positions that a column does not see, which another group may even be writing.
// Any mix of old and new halves is finite, and gets a weight of exactly zero.
#include "activations.cl"
#include "cache.cl"
#include "column.cl"

// A softmax starts from this top. It lies so far above a masked score that such a score always weighs nothing.
#define NO_TOP (LOWEST / 16)

// Compile-time constants.
typedef struct {
  uint heads;
  uint kv_heads;
  uint head_size;
  uint padded_size;  // a power of two, 32 at least
  uint input_heads;  // without keys and values where the cache is another step's, without values where they are keys
  uint key_bits;
  uint value_bits;
  uint key_rotation;
  uint turned_pairs;
  bool pairs_across_halves;
  float magnitude;
  bool normed;
  bool norms_values;
  float epsilon;
  float score_scale;  // this, the cap and the sinks give scores in powers of two
  float soft_cap;
  bool has_sinks;
  uint window;
  uint buffer_pages;
} Attention;

// The host defines EACH_CACHE_BUFFER(X) as X(0) X(1) and so on.
#define CACHE_FIELD(i) global uint4* buffer##i;
#define CACHE_PARAMETER(i) , global uint4* buffer##i
#define CACHE_ARGUMENT(i) , buffer##i
#define CACHE_CHOICE(i) \
  if (index == i) buffer = sources.buffer##i;

typedef struct {
  global const Column* columns;
  global const float* input;
  global const float* gains;  // of queries, then of keys
  global const uint4* turns;  // of each two pairs for one position, as 64-bit fractions
  global const uint* pages;   // [sequence][sequence_pages]
  uint sequence_pages;
  global const float* sinks;
  EACH_CACHE_BUFFER(CACHE_FIELD)
} Sources;

#define SOURCE_PARAMETERS uint4 places, uint4 table EACH_CACHE_BUFFER(CACHE_PARAMETER)
#define SOURCE_ARGUMENTS       \
  {IN_ARENA(Column, places.x), \
   IN_ARENA(float, places.y),  \
   IN_ARENA(float, places.z),  \
   IN_ARENA(uint4, places.w),  \
   IN_ARENA(uint, table.x),    \
   table.y,                    \
   IN_ARENA(float, table.z) EACH_CACHE_BUFFER(CACHE_ARGUMENT)}

INLINE uint head_blocks(Attention step) { return (step.head_size + 31) / 32; }
INLINE uint padded_quads(Attention step) { return step.padded_size / 4; }
INLINE uint kv_head_of(Attention step, uint head) { return head / (step.heads / step.kv_heads); }
INLINE bool owns_cache(Attention step) { return step.input_heads > step.heads; }

// The first position that a column sees.
INLINE uint window_start(Attention step, uint position) {
  return step.window != 0 && position >= step.window ? position + 1 - step.window : 0;
}

INLINE Side side_of(Attention step, bool of_keys) {
  const Side side = {of_keys ? step.key_bits : step.value_bits, head_blocks(step), of_keys};
  return side;
}

INLINE uint run_size(Attention step) { return side_size(side_of(step, true)) + side_size(side_of(step, false)); }
INLINE uint side_at(Attention step, bool of_keys) { return of_keys ? 0 : side_size(side_of(step, true)); }

INLINE uint page_of(Sources sources, uint sequence, uint position) {
  return sources.pages[sequence * sources.sequence_pages + position / PAGE_POSITIONS];
}

// The run of one KV head that holds `position`, within its page.
INLINE global uint4* run_of(Attention step, Sources sources, uint page, uint position, uint kv_head) {
  const uint index = page / step.buffer_pages;
  global uint4* buffer = sources.buffer0;
  EACH_CACHE_BUFFER(CACHE_CHOICE)
  const uint head_page = page % step.buffer_pages * step.kv_heads + kv_head;
  return buffer + (head_page * PAGE_POSITIONS + position % PAGE_POSITIONS) / RUN_POSITIONS * run_size(step);
}

INLINE float4 cap_scores(Attention step, float4 scores) {
  return step.soft_cap != 0 ? step.soft_cap * tanh(scores * (1.0f / step.soft_cap)) : scores;
}

// Keeps the scores of the positions from `first` up to `end`.
INLINE float4 mask_scores(float4 scores, uint4 positions, uint4 first, uint4 end) {
  return select((float4)LOWEST, scores, positions - first < end - first);
}

// The factor that turns a head's weighted sums into its output. `total` is that of 2^(score - top).
INLINE float4 output_factors(Attention step, global const float* sinks, uint head, float4 top, float4 total) {
  if (step.has_sinks) total += power_of_two(fmin(sinks[head] - top, (float4)120.0f));
  return 1.0f / total;
}

// The Walsh-Hadamard rotation of a block, of which each lane holds a quad. It is its own inverse.
INLINE float4 spread_block(float4 v, local Lanes* lanes) {
  v = (float4)(v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w);
  v = (float4)(v.xy + v.zw, v.xy - v.zw);
  LANES_LOOP for (uint i = 0; i < 4; ++i) v = (float4)(v.yzw, spread_over_lanes(v.x, lanes));
  return v * (0.25f * M_SQRT1_2_F);
}

// Writes values 4 * quad to 4 * quad + 3 of a head. It reduces over lanes, as emit() does.
INLINE void emit_head(Attention step, Output out, uint column, uint head, uint quad, float4 values, bool active,
                      local Lanes* lanes) {
  if (step.value_bits < 16) values = spread_block(values, lanes);
  const uint index = head * (step.head_size / 4) + quad;
  active = active && quad < step.head_size / 4;
  if (step.head_size % 32 == 0) {
    emit(out, column, index / 8, values, active, lanes);
  } else if (active) {  // blocks straddle heads, so a later launch encodes them
    out.values[column * out.blocks * 8 + index] = values;
  }
}
