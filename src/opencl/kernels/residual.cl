// Norms a branch and adds it to the stream. A work-group takes one stretch of one column, and a thread THREAD_QUADS
// quads of it.
#include "activations.cl"

// Compile-time constants.
typedef struct {
  uint length;  // of a stretch
  bool two_terms;
  float epsilons[3];  // of the sum, then of the terms
} Residual;

typedef struct {
  float2 squares[GROUP_SIZE / 8];
  Lanes lanes;
} ResidualScratch;

// Of the norms whose squares the group's threads bring in x and, with `both`, in y.
STAGE float2 norm_factors(Residual step, float2 squares, bool both, float2 epsilons, local ResidualScratch* scratch) {
  squares = (float2)(lanes_sum(squares.x, 8, &scratch->lanes), both ? lanes_sum(squares.y, 8, &scratch->lanes) : 0.0f);
  if (lane_index() == 0) scratch->squares[cluster_index()] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  squares = 0;
  UNROLLED for (uint first = 0; first < GROUP_SIZE / 8; first += 8) {
    if (first + lane_index() < GROUP_SIZE / 8) squares += scratch->squares[first + lane_index()];
  }
  if (both) barrier(CLK_LOCAL_MEM_FENCE);
  squares = (float2)(lanes_sum(squares.x, 8, &scratch->lanes), both ? lanes_sum(squares.y, 8, &scratch->lanes) : 0.0f);
  return rsqrt(squares * (1.0f / step.length) + epsilons);
}

// `gains` are those of the sum, then of the terms.
STAGE void residual_stage(Residual step, global const float4* first, global const float4* second,
                          global const float4* gains, float scale, Output out, uint stretch, uint column,
                          local ResidualScratch* scratch) {
  const uint quads = (step.length + 31) / 32 * 8;
  const uint start = column * out.blocks * 8 + stretch * quads;
  float4 sums[THREAD_QUADS], others[THREAD_QUADS], stream[THREAD_QUADS], sum_gains[THREAD_QUADS];
  float2 squares = 0;
  UNROLLED for (uint i = 0; i < THREAD_QUADS; ++i) {
    const uint quad = min(i * GROUP_SIZE + thread_index(), quads - 1);
    const float exists = i * GROUP_SIZE + thread_index() < quads ? 1.0f : 0.0f;
    if (out.needs.gains) fetch_ahead(out.gains + quad);
    sums[i] = first[start + quad] * exists;
    others[i] = step.two_terms ? second[start + quad] * exists : (float4)0;
    stream[i] = exists != 0 ? out.values[start + quad] : (float4)0;
    sum_gains[i] = gains[quad];
    squares = (float2)(dot_add(sums[i], sums[i], squares.x), dot_add(others[i], others[i], squares.y));
    if (step.two_terms) sums[i] *= gains[quads + quad], others[i] *= gains[2 * quads + quad];
  }
  if (step.two_terms) {
    const float2 factors = norm_factors(step, squares, true, (float2)(step.epsilons[1], step.epsilons[2]), scratch);
    squares = 0;
    UNROLLED for (uint i = 0; i < THREAD_QUADS; ++i) {
      sums[i] = fma(sums[i], (float4)factors.x, others[i] * factors.y);
      squares.x = dot_add(sums[i], sums[i], squares.x);
    }
  }
  const float factor = norm_factors(step, squares, false, (float2)step.epsilons[0], scratch).x;
  UNROLLED for (uint i = 0; i < THREAD_QUADS; ++i) sums[i] = scale * fma(sums[i] * factor, sum_gains[i], stream[i]);
  // The sums move up by one each turn. Indexing them in a loop that stays rolled would move them out of registers.
  LANES_LOOP for (uint i = 0; i < THREAD_QUADS; ++i) {
    const uint quad = i * GROUP_SIZE + thread_index();
    emit(out, column, (stretch * quads + quad) / 8, sums[0], quad < quads, &scratch->lanes);
    UNROLLED for (uint later = 1; later < THREAD_QUADS; ++later) sums[later - 1] = sums[later];
  }
}

#ifndef STAGES_ONLY
// `places` are the two terms, the gains, and the bits of the scale, which differs from layer to layer.
KERNEL void residual(ARENA, uint4 places, OUTPUT_PARAMETERS) {
  local ResidualScratch scratch;
  const Residual step = RESIDUAL;
  const Output out = OUTPUT_ARGUMENTS;
  residual_stage(step, IN_ARENA(float4, places.x), IN_ARENA(float4, places.y), IN_ARENA(float4, places.z),
                 as_float(places.w), out, get_group_id(0), get_group_id(1), &scratch);
}
#endif
