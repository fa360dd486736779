// What the attention stages share: the paged cache, head norms and RoPE.
//
// A chunk is eight f16 values. For each KV head, a page of PAGE_POSITIONS positions holds
//
//   keys    [chunk][position]   so that threads with a position each read adjacent memory
//   values  [position][chunk]
//
// Keys and queries keep the two values that RoPE turns together side by side, whichever they were in the model.
#include "activations.cl"
#include "column.cl"

// Compile-time constants.
typedef struct {
  uint heads;
  uint kv_heads;
  uint head_size;
  uint padded_size;  // a power of two, 32 at least
  uint turned_pairs;
  bool pairs_across_halves;
  float magnitude;
  bool normed;
  float epsilon;
  float score_scale;  // gives scores in powers of two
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
  global const uint2* turns;  // of each pair for one position, as a 64-bit fraction
  global const uint* pages;   // [sequence][sequence_pages]
  uint sequence_pages;
  EACH_CACHE_BUFFER(CACHE_FIELD)
} Sources;

#define SOURCE_PARAMETERS uint4 places, uint4 table EACH_CACHE_BUFFER(CACHE_PARAMETER)
#define SOURCE_ARGUMENTS                                                                                         \
  {                                                                                                              \
    IN_ARENA(Column, places.x), IN_ARENA(float, places.y), IN_ARENA(float, places.z), IN_ARENA(uint2, places.w), \
        IN_ARENA(uint, table.x), table.y EACH_CACHE_BUFFER(CACHE_ARGUMENT)                                       \
  }

INLINE uint chunks(Attention step) { return step.head_size / 8; }
INLINE uint kv_head_of(Attention step, uint head) { return head / (step.heads / step.kv_heads); }

// The keys of one head in the page that holds `position`. Its values follow, as value_at() says.
INLINE global uint4* page_of(Attention step, Sources sources, uint sequence, uint position, uint kv_head) {
  const uint page = sources.pages[sequence * sources.sequence_pages + position / PAGE_POSITIONS];
  const uint index = page / step.buffer_pages;
  global uint4* buffer = sources.buffer0;
  EACH_CACHE_BUFFER(CACHE_CHOICE)
  return buffer + (page % step.buffer_pages * step.kv_heads + kv_head) * (2 * PAGE_POSITIONS * chunks(step));
}

INLINE uint key_at(uint position, uint chunk) { return chunk * PAGE_POSITIONS + position % PAGE_POSITIONS; }
INLINE uint value_at(Attention step, uint position, uint chunk) {
  return (PAGE_POSITIONS + position % PAGE_POSITIONS) * chunks(step) + chunk;
}

// One pair of a query, key or value head (numbered as in the input), ready for use. Pairs past the head's end are
// zero. It reduces over lanes, so eight adjacent threads must share a head.
INLINE float2 prepare_pair(Attention step, Sources sources, uint column, uint position, uint head, uint pair,
                           local Lanes* lanes) {
  const uint stride = ((step.heads + 2 * step.kv_heads) * step.head_size + 31) / 32 * 32;
  global const float* raw = sources.input + (column * stride + head * step.head_size);
  const bool exists = 2 * pair < step.head_size;
  const bool is_value = head >= step.heads + step.kv_heads;
  const bool turned = pair < step.turned_pairs && !is_value;
  const uint2 places = turned && step.pairs_across_halves ? (uint2)(pair, pair + step.turned_pairs)
                       : exists                           ? (uint2)(2 * pair, 2 * pair + 1)
                                                          : (uint2)0;
  // All loads come first, so that their waits overlap.
  float2 x = (float2)(raw[places.x], raw[places.y]);
  const uint2 turn = turned ? sources.turns[pair] : (uint2)0;
  if (step.normed) {
    global const float* head_gains = sources.gains + (head < step.heads ? 0 : step.head_size);
    const float2 gains = (float2)(head_gains[places.x], head_gains[places.y]);
    float squares = 0;
    UNROLLED for (uint first = 0; first < LARGEST_HEAD / 4; first += 8) {
      const uint quad = first + lane_index();
      const float4 values = quad < step.head_size / 4 ? ((global const float4*)raw)[quad] : (float4)0;
      squares = dot_add(values, values, squares);
    }
    const float factor = rsqrt(lanes_sum(squares, 8, lanes) * (1.0f / step.head_size) + step.epsilon);
    x *= is_value ? (float2)1 : factor * gains;
  }
  // Whole turns drop out of the fixed-point product, so the angle is as exact at any position.
  const float half_turns = (float)as_int(position * turn.y + mul_hi(position, turn.x)) * 0x1p-31f;
  const float cosine = step.magnitude * cospi(half_turns);
  const float sine = step.magnitude * sinpi(half_turns);
  if (turned) x = (float2)(fma(x.x, cosine, -x.y * sine), fma(x.x, sine, x.y * cosine));
  return !exists ? (float2)0 : head < step.heads ? x * step.score_scale : x;
}

// Puts a prepared pair of a key or value head, as two f16 values, into the cache.
INLINE void store_pair(Attention step, Sources sources, Column column, uint head, uint pair, uint halves) {
  if (2 * pair >= step.head_size) return;
  global uint4* page = page_of(step, sources, column.sequence, column.position, (head - step.heads) % step.kv_heads);
  const bool is_key = head < step.heads + step.kv_heads;
  const uint at = is_key ? key_at(column.position, pair / 4) : value_at(step, column.position, pair / 4);
  ((global uint*)(page + at))[pair % 4] = halves;
}

// Writes values 4 * quad to 4 * quad + 3 of a head. It reduces over lanes, as emit() does.
INLINE void emit_head(Attention step, Output out, uint column, uint head, uint quad, float4 values, bool active,
                      local Lanes* lanes) {
  const uint index = head * (step.head_size / 4) + quad;
  active = active && quad < step.head_size / 4;
  if (step.head_size % 32 == 0) {
    emit(out, column, index / 8, values, active, lanes);
  } else if (active) {  // blocks straddle heads, so a later launch encodes them
    out.values[column * out.blocks * 8 + index] = values;
  }
}
