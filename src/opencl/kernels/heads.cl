// Readies queries, keys and values: head norms, RoPE, and the rotation that a quantized cache asks for.
//
// A thread takes a quad, and padded_quads() adjacent threads a head. Heads are numbered as queries, keys, values.
#include "attention.cl"

typedef struct {
  float4 quads[GROUP_SIZE];
  float squares[GROUP_SIZE / 8];
} HeadScratch;

// As loaded. Loading is apart so that its wait overlaps others.
typedef struct {
  float4 values;
  float4 gains;
} RawQuad;

INLINE uint own_quad(Attention step) { return thread_index() % padded_quads(step); }
INLINE bool is_key(Attention step, uint head) { return head - step.heads < step.kv_heads; }
INLINE bool is_value(Attention step, uint head) { return head >= step.heads + step.kv_heads; }

// Of a pair's two values within the model's head.
INLINE uint2 pair_places(Attention step, uint pair, bool turned) {
  return turned && step.pairs_across_halves ? (uint2)(pair, pair + step.turned_pairs)
                                            : 2 * min(pair, step.head_size / 2 - 1) + (uint2)(0, 1);
}

INLINE float4 gather(global const float* values, uint4 places) {
  return (float4)(values[places.x], values[places.y], values[places.z], values[places.w]);
}

// Quads past the head's end are zero.
INLINE RawQuad load_quad(Attention step, Sources sources, uint column, uint head) {
  const uint pair = 2 * own_quad(step);
  const uint turned_pairs = is_value(step, head) ? 0 : step.turned_pairs;
  const uint4 places =
      (uint4)(pair_places(step, pair, pair < turned_pairs), pair_places(step, pair + 1, pair + 1 < turned_pairs));
  const uint stride = (step.input_heads * step.head_size + 31) / 32 * 32;
  const uint source = head < step.input_heads ? head : head - step.kv_heads;
  RawQuad raw = {gather(sources.input + (column * stride + source * step.head_size), places), (float4)1};
  if (step.normed && !is_value(step, head))
    raw.gains = gather(sources.gains + (head < step.heads ? 0 : step.head_size), places);
  if (2 * pair >= step.head_size) raw.values = 0;
  return raw;
}

INLINE uint4 load_turns(Attention step, Sources sources) {
  return 2 * own_quad(step) < step.turned_pairs ? sources.turns[own_quad(step)] : (uint4)0;
}

// The cosines (xy) and sines (zw) of this thread's two pairs. Whole turns drop out of the fixed-point product, so the
// angles are as exact at any position. Within an eighth of a turn, Taylor's series are exact to a float.
INLINE float4 angles_at(Attention step, uint4 turns, uint position) {
  const uint2 phases = position * turns.yw + mul_hi((uint2)position, turns.xz);
  const uint2 quarters = phases + (1u << 29) >> 30;
  const float2 x = convert_float2(as_int2(phases - (quarters << 30))) * (M_PI_F * 0x1p-31f);
  const float2 xx = x * x;
  float2 cosines = 1, sines = 1;
  UNROLLED for (int n = 8; n > 0; n -= 2) {
    cosines = fma(xx * (-1.0f / (n * (n - 1))), cosines, (float2)1);
    sines = fma(xx * (-1.0f / (n * (n + 1))), sines, (float2)1);
  }
  sines *= x;
  const float4 turned = select((float4)(cosines, sines), (float4)(-sines, cosines), quarters.xyxy << 31);
  return step.magnitude * select(turned, -turned, quarters.xyxy << 30);
}

// Carries the Walsh-Hadamard rotation on, across `count` blocks that lie `stride` blocks apart.
STAGE float4 spread_over_blocks(float4 x, uint count, uint stride, local HeadScratch* scratch) {
  scratch->quads[thread_index()] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint own = cluster_index() / stride % count;
  x = 0;
  UNROLLED for (uint other = 0; other < 4; ++other) {
    if (other < count)
      x = fma((float4)hadamard_sign(own, other), scratch->quads[thread_index() + 8 * stride * (other - own)], x);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return x * (count == 2 ? M_SQRT1_2_F : 0.5f);
}

// The factor that completes a head's norm.
STAGE float head_factor(Attention step, float4 x, local HeadScratch* scratch, local Lanes* lanes) {
  float squares = lanes_sum(dot_add(x, x, 0), 8, lanes);
  if (lane_index() == 0) scratch->squares[cluster_index()] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  squares = 0;
  UNROLLED for (uint block = 0; block < LARGEST_HEAD / 32; ++block) {
    if (block < head_blocks(step)) squares += scratch->squares[(thread_index() - own_quad(step)) / 8 + block];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return rsqrt(squares * (1.0f / step.head_size) + step.epsilon);
}

STAGE float4 prepare_quad(Attention step, uint head, RawQuad raw, float4 angles, local HeadScratch* scratch,
                          local Lanes* lanes) {
  const bool value = is_value(step, head);
  float4 x = raw.values;
  if (step.normed) {
    const float factor = head_factor(step, x, scratch, lanes);
    if (!value || step.norms_values) x *= factor * raw.gains;
  }
  const uint turned_pairs = value ? 0 : step.turned_pairs;
  const float4 turned = fma(x, angles.xxyy, (float4)(-x.y, x.x, -x.w, x.z) * angles.zzww);
  x = (float4)(2 * own_quad(step) < turned_pairs ? turned.xy : x.xy,
               2 * own_quad(step) + 1 < turned_pairs ? turned.zw : x.zw);
  if (step.key_bits < 16 || step.value_bits < 16) {
    float4 spread = spread_block(x, lanes);
    if (value && step.value_bits < 16) x = spread;
    const uint blocks = step.key_bits < 16 ? step.key_rotation / 32 : 1;
    if (blocks > 1) spread = spread_over_blocks(spread, min(blocks, 4u), 1, scratch);
    if (blocks > 4) spread = spread_over_blocks(spread, blocks / 4, 4, scratch);
    if (!value && step.key_bits < 16) x = spread;
  }
  return head < step.heads ? x * step.score_scale : x;
}

// Gives a prepared quad of a key or value as the cache holds it, and with `stores` puts it there. Queries pass
// unchanged. It reduces over lanes.
INLINE float4 cache_quad(Attention step, Sources sources, Column column, uint page, uint head, float4 x, bool stores,
                         local Lanes* lanes) {
  if (!owns_cache(step)) return x;
  const uint quad = own_quad(step);
  const Side side = side_of(step, is_key(step, head));
  const Rounded rounded = round_quad(side.bits, step.key_bits < 16 || step.value_bits < 16, x, lanes);
  if (stores && head >= step.heads && quad < 8 * head_blocks(step)) {
    global uint4* run = run_of(step, sources, page, column.position, (head - step.heads) % step.kv_heads);
    store_quad(side, run + side_at(step, side.of_keys), column.position, quad, rounded);
  }
  return head < step.heads ? x : rounded.values;
}
