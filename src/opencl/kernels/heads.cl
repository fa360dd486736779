// Readies queries, keys and values: head norms, RoPE, and the rotation that a quantized cache asks for.
//
// A thread takes a quad, and padded_quads() adjacent threads a head. Heads are numbered as queries, keys, values.
#include "attention.cl"

typedef struct {
  float4 quads[GROUP_SIZE];
  float squares[GROUP_SIZE / 8];
} HeadScratch;

INLINE bool is_key(Attention step, uint head) { return head - step.heads < step.kv_heads; }
INLINE bool is_value(Attention step, uint head) { return head >= step.heads + step.kv_heads; }

// Of a pair's two values within the model's head.
INLINE uint2 pair_places(Attention step, uint pair, bool turned) {
  return turned && step.pairs_across_halves ? (uint2)(pair, pair + step.turned_pairs)
                                            : 2 * min(pair, step.head_size / 2 - 1) + (uint2)(0, 1);
}

// Whole turns drop out of the fixed-point product, so the angle is as exact at any position.
INLINE float2 turn_pair(Attention step, float2 x, uint position, uint2 turn) {
  const float half_turns = (float)as_int(position * turn.y + mul_hi(position, turn.x)) * 0x1p-31f;
  const float cosine = step.magnitude * cospi(half_turns);
  const float sine = step.magnitude * sinpi(half_turns);
  return (float2)(fma(x.x, cosine, -x.y * sine), fma(x.x, sine, x.y * cosine));
}

INLINE float4 gather(global const float* values, uint4 places) {
  return (float4)(values[places.x], values[places.y], values[places.z], values[places.w]);
}

// Quads past the head's end start as zero. What is left of the norm is one factor, so it comes last.
STAGE float4 prepare_quad(Attention step, Sources sources, uint column, uint position, uint head,
                          local HeadScratch* scratch, local Lanes* lanes) {
  const uint quad = thread_index() % padded_quads(step);
  const bool value = is_value(step, head);
  const uint stride = (step.input_heads * step.head_size + 31) / 32 * 32;
  const uint source = head < step.input_heads ? head : head - step.kv_heads;
  const uint turned_pairs = value ? 0 : step.turned_pairs;
  const uint4 places = (uint4)(pair_places(step, 2 * quad, 2 * quad < turned_pairs),
                               pair_places(step, 2 * quad + 1, 2 * quad + 1 < turned_pairs));
  // All loads come first, so that their waits overlap.
  float4 x = gather(sources.input + (column * stride + source * step.head_size), places);
  const uint4 turns = 2 * quad < turned_pairs ? sources.turns[quad] : (uint4)0;
  const float4 gains =
      step.normed && !value ? gather(sources.gains + (head < step.heads ? 0 : step.head_size), places) : (float4)1;
  if (4 * quad >= step.head_size) x = 0;
  const float squares = step.normed ? lanes_sum(dot_add(x, x, 0), 8, lanes) : 0.0f;
  x *= gains;
  if (2 * quad < turned_pairs) x.xy = turn_pair(step, x.xy, position, turns.xy);
  if (2 * quad + 1 < turned_pairs) x.zw = turn_pair(step, x.zw, position, turns.zw);
  if (step.key_bits < 16 || step.value_bits < 16) {
    const float4 spread = spread_block(x, lanes);
    if ((value ? step.value_bits : step.key_bits) < 16) x = spread;
  }

  const uint mixed_blocks = step.key_bits < 16 ? step.key_rotation / 32 : 1;
  if (step.normed || mixed_blocks > 1) {
    if (mixed_blocks > 1) scratch->quads[thread_index()] = x;
    if (step.normed && lane_index() == 0) scratch->squares[cluster_index()] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (mixed_blocks > 1 && !value) {
      const uint block = cluster_index() % mixed_blocks;
      x = 0;
      UNROLLED for (uint other = 0; other < LARGEST_HEAD / 32; ++other) {
        if (other < mixed_blocks)
          x = fma((float4)hadamard_sign(block, other), scratch->quads[thread_index() + 8 * other - 8 * block], x);
      }
      x *= rsqrt((float)mixed_blocks);
    }
    if (step.normed && (!value || step.norms_values)) {
      float total = 0;
      UNROLLED for (uint block = 0; block < LARGEST_HEAD / 32; ++block) {
        if (block < head_blocks(step)) total += scratch->squares[(thread_index() - quad) / 8 + block];
      }
      x *= rsqrt(total * (1.0f / step.head_size) + step.epsilon);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return head < step.heads ? x * step.score_scale : x;
}

// Gives a prepared quad of a key or value as the cache holds it, and with `stores` puts it there. Queries pass
// unchanged. It reduces over lanes.
INLINE float4 cache_quad(Attention step, Sources sources, Column column, uint page, uint head, float4 x, bool stores,
                         local Lanes* lanes) {
  if (!owns_cache(step)) return x;
  const uint quad = thread_index() % padded_quads(step);
  const Side side = side_of(step, is_key(step, head));
  const Rounded rounded = round_quad(side.bits, step.key_bits < 16 || step.value_bits < 16, x, lanes);
  if (stores && head >= step.heads && quad < 8 * head_blocks(step)) {
    global uint4* run = run_of(step, sources, page, column.position, (head - step.heads) % step.kv_heads);
    store_quad(side, run + side_at(step, side.of_keys), column.position, quad, rounded);
  }
  return head < step.heads ? x : rounded.values;
}
