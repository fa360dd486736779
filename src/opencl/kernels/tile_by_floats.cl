// A tile of decode attention in floats, with no shuffles. A thread has one patch of each side, and a slice is the eight
// positions of a patch of values. Between the two products, one thread for each head and slice adds up the partial
// scores and turns them into weights.
#include "tile.cl"

#define PIECES (LARGEST_HEAD / 8)                // partial scores of a position
#define FOLDED_PIECES (PIECES > 8 ? 4 : PIECES)  // left for the slice's thread
#define SCORE_QUADS (TILE_POSITIONS / 4)

typedef struct {
  float4 sums[GROUP_HEADS];
} Walk;

// In scratch->shared.work. The spare vectors spread the banks.
INLINE local float4* partial_scores(local DecodeScratch* scratch, uint h) {
  return scratch->shared.work + h * (GROUP_SIZE + 1);
}
INLINE local float4* weights_of(local DecodeScratch* scratch, uint h, uint slice) {
  return partial_scores(scratch, GROUP_HEADS) + 2 * (h * SLICES + slice);
}
INLINE local float* fade_of(local DecodeScratch* scratch, uint h, uint slice) {
  return (local float*)weights_of(scratch, GROUP_HEADS, 0) + (slice * GROUP_HEADS + h);
}

INLINE Place thread_place(bool of_keys) {
  const Place keys = {thread_index() % SCORE_QUADS * 4, thread_index() / SCORE_QUADS * 2};
  const Place values = {thread_index() / (2 * PIECES) * 8, thread_index() % (2 * PIECES)};
  return of_keys ? keys : values;
}

INLINE void start_walk(Attention step, Walk* walk, local DecodeScratch* scratch) {
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) walk->sums[h] = 0;
  if (thread_index() < GROUP_HEADS * SLICES)
    scratch->softmaxes[thread_index() / SLICES][thread_index() % SLICES] = (float2)(NO_TOP, 0);
}

INLINE void score_tile(Attention step, const Patch* keys, Walk* walk, local DecodeScratch* scratch) {
  float4 first[4], second[4];
  UNROLLED for (uint row = 0; row < 4; ++row)
      decode_row_of_patch(side_of(step, true), keys, row, first + row, second + row);
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
    local const float4* query = scratch->heads[h] + thread_place(true).quad;
    const float4 a = query[0];
    const float4 b = query[1];
    float scores[4];
    UNROLLED for (uint row = 0; row < 4; ++row) scores[row] = dot_add(second[row], b, dot_add(first[row], a, 0));
    partial_scores(scratch, h)[thread_index()] = (float4)(scores[0], scores[1], scores[2], scores[3]);
  }
}

STAGE void fold_scores(local DecodeScratch* scratch) {
  const uint kept = FOLDED_PIECES * SCORE_QUADS;
  ROLLED for (uint item = thread_index(); item < GROUP_HEADS * kept; item += GROUP_SIZE) {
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
                            (uint4)span.end);
  }
  const float top = fmax(softmax.x, max4(fmax(scores[0], scores[1])));
  const float fade = power_of_two(softmax.x - top);
  UNROLLED for (uint i = 0; i < 2; ++i) weights_of(scratch, h, slice)[i] = scores[i] = power_of_two(scores[i] - top);
  *fade_of(scratch, h, slice) = fade;
  scratch->softmaxes[h][slice] = (float2)(top, fma(softmax.y, fade, sum4(scores[0] + scores[1])));
}

STAGE void weigh_tile(Attention step, uint start, Span span, uint turn, const Patch* values, Walk* walk,
                      local DecodeScratch* scratch) {
  barrier(CLK_LOCAL_MEM_FENCE);
  if (FOLDED_PIECES < PIECES) fold_scores(scratch);
  if (thread_index() < GROUP_HEADS * SLICES)
    weigh_slice(step, start, span, thread_index() / SLICES, thread_index() % SLICES, scratch);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint slice = thread_place(false).position / 8;
  float4 quads[8];
  UNROLLED for (uint row = 0; row < 4; ++row)
      decode_row_of_patch(side_of(step, false), values, row, quads + 2 * row, quads + 2 * row + 1);
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
    const float4 weights[2] = {weights_of(scratch, h, slice)[0], weights_of(scratch, h, slice)[1]};
    float4 sum = walk->sums[h] * *fade_of(scratch, h, slice);
    UNROLLED for (uint i = 0; i < 8; ++i) sum = fma((float4)of_four(weights[i / 4], i % 4), quads[i], sum);
    walk->sums[h] = sum;
  }
}

INLINE void end_walk(Attention step, const Walk* walk, local DecodeScratch* scratch) {
  const Place place = thread_place(false);
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) scratch->shared.sums[h][place.position / 8][place.quad] =
      walk->sums[h];
}
