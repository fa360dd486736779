// A tile of decode attention with no matrix units and no shuffles. Of keys, a thread takes a piece of 16 values for two
// positions; quantized ones meet int8 queries. Of values it takes a patch, whose eight positions are a slice. In
// between, one thread for each head and slice adds up the pieces' scores and turns them into weights.
#include "tile.cl"

#define SIDE_PATCHES 2
#define PIECES (LARGEST_HEAD / 16)
#define FOLDED_PIECES (PIECES > 8 ? 4 : PIECES)  // left for the slice's thread
#define SCORE_QUADS (TILE_POSITIONS / 4)

typedef struct {
  float4 sums[QUERIES];
  uint zero;  // a varying_zero()
} Walk;

// In scratch->shared, after the queries. The spare vectors spread the banks.
INLINE local float4* partial_scores(local DecodeScratch* scratch, uint h) {
  return scratch->shared + (QUERIES * LARGEST_HEAD / 4 + h * (GROUP_SIZE / 2 + 1));
}
INLINE local float4* weights_of(local DecodeScratch* scratch, uint h, uint slice) {
  return partial_scores(scratch, QUERIES) + 2 * (h * SLICES + slice);
}
INLINE local float* fade_of(local DecodeScratch* scratch, uint h, uint slice) {
  return (local float*)weights_of(scratch, QUERIES, 0) + (slice * QUERIES + h);
}

INLINE Place thread_place(bool of_keys) {
  const Place keys = {thread_index() % (2 * SCORE_QUADS) * 2, thread_index() / (2 * SCORE_QUADS) * 4};
  const Place values = {thread_index() / (4 * PIECES) * 8, thread_index() % (4 * PIECES)};
  return of_keys ? keys : values;
}

INLINE void load_patches(Attention step, bool of_keys, global const uint4* side, uint position, Patch* patches) {
  const uint quad = thread_place(of_keys).quad;
  if (!is_cached(step, quad)) return;
  if (!of_keys) load_patch(side_of(step, false), true, side, position, quad, patches);
  UNROLLED for (uint i = 0; i < 2; ++i) {
    if (of_keys) load_half_patch(side_of(step, true), side, position, quad + 2 * i, patches + i);
  }
}

// Two quads of a query, in the order of key_codes().
INLINE uint2 query_codes(Attention step, float4 first, float4 second) {
  const float4 low = step.key_bits == 8 ? (float4)(first.xy, second.xy) : (float4)(first.xz, second.xz);
  const float4 high = step.key_bits == 8 ? (float4)(first.zw, second.zw) : (float4)(first.yw, second.yw);
  return (uint2)(as_uint(convert_char4(convert_int4(low))), as_uint(convert_char4(convert_int4(high))));
}

// With eight bits they are signed, and with four still raised by 8.
INLINE uint2 key_codes(Attention step, const Patch* patch, uint row) {
  if (step.key_bits == 8) return (uint2)(patch->words[2 * row], patch->words[2 * row + 1]) ^ 0x80808080u;
  return (uint2)(patch->words[row], patch->words[row] >> 4) & 0x0F0F0F0Fu;
}

// Leaves a piece's codes in its first vector, and their scale and what makes up for raised keys in its second.
INLINE void quantize_piece(Attention step, local float4* piece) {
  float4 quads[4] = {piece[0], piece[1], piece[2], piece[3]};
  const float largest = max4(fmax(fmax(fabs(quads[0]), fabs(quads[1])), fmax(fabs(quads[2]), fabs(quads[3]))));
  UNROLLED for (uint i = 0; i < 4; ++i) quads[i] = rint(quads[i] * (largest > 1e-30f ? 127.0f / largest : 0.0f));
  const float sum = sum4((quads[0] + quads[1]) + (quads[2] + quads[3]));
  piece[0] = as_float4((uint4)(query_codes(step, quads[0], quads[1]), query_codes(step, quads[2], quads[3])));
  // Codes cannot hold a NaN, so the scale carries it on.
  piece[1] = (float4)(isnan(sum) ? sum : largest * (1.0f / 127), as_float(-8 * (int)sum), 0, 0);
}

STAGE void start_walk(Attention step, Walk* walk, local DecodeScratch* scratch) {
  UNROLLED for (uint h = 0; h < QUERIES; ++h) walk->sums[h] = 0;
  walk->zero = 0;
  if (thread_index() < QUERIES * SLICES)
    scratch->softmaxes[thread_index() / SLICES][thread_index() % SLICES] = (float2)(NO_TOP, 0);
  if (step.key_bits == 16) return;
  barrier(CLK_LOCAL_MEM_FENCE);
  ROLLED for (uint piece = thread_index(); piece < QUERIES * PIECES; piece += GROUP_SIZE)
      quantize_piece(step, query_of(scratch, piece / PIECES) + piece % PIECES * 4);
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float2 score_floats(const float4* keys, local const float4* piece) {
  float2 scores = 0;
  UNROLLED for (uint i = 0; i < 4; ++i) scores =
      (float2)(dot_add(keys[i], piece[i], scores.x), dot_add(keys[4 + i], piece[i], scores.y));
  return scores;
}

INLINE int dot_piece(Attention step, const Patch* keys, uint row, uint4 query, int sum) {
  const uint4 codes = (uint4)(key_codes(step, keys, row), key_codes(step, keys + 1, row));
  return dot16(codes, step.key_bits == 4, query, sum);
}

INLINE float2 score_codes(Attention step, const Patch* keys, local const float4* piece) {
  const uint4 query = as_uint4(piece[0]);
  const float2 header = *(local const float2*)(piece + 1);
  const int start = step.key_bits == 4 ? as_int(header.y) : 0;
  const float2 scales = (float2)(widen_half(keys->scales.x), widen_half(keys->scales.x >> 16));
  return convert_float2((int2)(dot_piece(step, keys, 0, query, start), dot_piece(step, keys, 1, query, start))) *
         scales * header.x;
}

INLINE void score_tile(Attention step, const Patch* keys, Walk* walk, local DecodeScratch* scratch) {
  float4 floats[8];
  UNROLLED for (uint i = 0; i < 4; ++i)
      decode_row_of_patch(side_of(step, true), keys + i % 2, i / 2, floats + 2 * i, floats + 2 * i + 1);
  UNROLLED for (uint h = 0; h < QUERIES; ++h) {
    local const float4* piece = query_of(scratch, h) + (thread_place(true).quad + walk->zero);
    ((local float2*)partial_scores(scratch, h))[thread_index() + walk->zero] =
        step.key_bits == 16 ? score_floats(floats, piece) : score_codes(step, keys, piece);
  }
}

STAGE void fold_scores(local DecodeScratch* scratch) {
  const uint kept = FOLDED_PIECES * SCORE_QUADS;
  ROLLED for (uint item = thread_index(); item < QUERIES * kept; item += GROUP_SIZE) {
    local float4* scores = partial_scores(scratch, item / kept) + item % kept;
    float4 sum = scores[0];
    UNROLLED for (uint i = 1; i < PIECES / FOLDED_PIECES; ++i) sum += scores[i * kept];
    scores[0] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void weigh_slice(Attention step, uint start, Span span, uint h, uint slice, local DecodeScratch* scratch) {
  const float2 softmax = scratch->softmaxes[h][slice];
  float4 scores[2];
  UNROLLED for (uint i = 0; i < 2; ++i) {
    local const float4* partials = partial_scores(scratch, h) + (2 * slice + i);
    float4 sum = partials[0];
    UNROLLED for (uint piece = 1; piece < FOLDED_PIECES; ++piece) sum += partials[piece * SCORE_QUADS];
    scores[i] = mask_scores(cap_scores(step, sum), start + 8 * slice + 4 * i + (uint4)(0, 1, 2, 3), (uint4)span.first,
                            (uint4)end_of_query(span, h));
  }
  const float top = fmax(softmax.x, max4(fmax(scores[0], scores[1])));
  const float fade = power_of_two(softmax.x - top);
  UNROLLED for (uint i = 0; i < 2; ++i) weights_of(scratch, h, slice)[i] = scores[i] = power_of_two(scores[i] - top);
  *fade_of(scratch, h, slice) = fade;
  scratch->softmaxes[h][slice] = (float2)(top, fma(softmax.y, fade, sum4(scores[0] + scores[1])));
}

STAGE void weigh_tile(Attention step, uint start, Span span, uint turn, const Patch* values, Walk* walk,
                      local DecodeScratch* scratch) {
  walk->zero = varying_zero(start);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (FOLDED_PIECES < PIECES) fold_scores(scratch);
  if (thread_index() < QUERIES * SLICES)
    weigh_slice(step, start, span, thread_index() / SLICES, thread_index() % SLICES + walk->zero, scratch);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint slice = thread_place(false).position / 8 + walk->zero;
  // Half of the patch at a time, which takes half the registers.
  UNROLLED for (uint part = 0; part < 2; ++part) {
    float4 quads[4];
    UNROLLED for (uint row = 0; row < 2; ++row)
        decode_row_of_patch(side_of(step, false), values, 2 * part + row, quads + 2 * row, quads + 2 * row + 1);
    UNROLLED for (uint h = 0; h < QUERIES; ++h) {
      const float4 weights = weights_of(scratch, h, slice)[part];
      float4 sum = part == 0 ? walk->sums[h] * *fade_of(scratch, h, slice) : walk->sums[h];
      UNROLLED for (uint i = 0; i < 4; ++i) sum = fma((float4)of_four(weights, i), quads[i], sum);
      walk->sums[h] = sum;
    }
  }
}

INLINE void end_walk(Attention step, const Walk* walk, local DecodeScratch* scratch) {
  const Place place = thread_place(false);
  UNROLLED for (uint h = 0; h < QUERIES; ++h) sums_of(scratch, h, place.position / 8)[place.quad] = walk->sums[h];
}
