// Attention over some of the positions, in a form that merges with attention over others; and how decode attention
// shares out the positions.
//
// Tiles of TILE_POSITIONS start at multiples of that. Up to UNSPLIT_TILES tiles are one split. Past that, the n-th tile
// that a column sees goes to split n % MOST_SPLITS. So the order of all additions depends on its position alone.
//
// In global memory a state is a row of float4: its quads, then (top, total, 0, 0), and a spare one that aligns the
// next.
#include "attention.cl"

typedef struct {
  float top;      // the highest score
  float total;    // of 2^(score - top)
  float4 values;  // one quad of the values, weighted likewise
} State;

// It never falls as the position grows, so the host needs only a batch's deepest column.
INLINE uint split_count(Attention step, uint position) {
  const uint reach = step.window != 0 ? min(position, step.window + TILE_POSITIONS - 2) : position;
  const uint tiles = reach / TILE_POSITIONS + 1;
  return tiles <= UNSPLIT_TILES ? 1 : min(tiles, (uint)MOST_SPLITS);
}

INLINE uint state_quads(Attention step) { return 8 * head_blocks(step); }

INLINE uint split_state_at(Attention step, uint column, uint head, uint split) {
  return ((column * step.heads + head) * MOST_SPLITS + split) * (state_quads(step) + 2);
}

INLINE State make_state(float2 softmax, float4 values) {
  const State state = {softmax.x, softmax.y, values};
  return state;
}

INLINE State empty_state(void) { return make_state((float2)(NO_TOP, 0), (float4)0); }

// Merging with an empty state changes no bit.
INLINE State merge(State a, State b) {
  const float fade = power_of_two(-fabs(a.top - b.top));
  const float a_weight = a.top < b.top ? fade : 1.0f;
  const float b_weight = a.top < b.top ? 1.0f : fade;
  const State merged = {fmax(a.top, b.top), fma(a.total, a_weight, b.total * b_weight),
                        fma(a.values, (float4)a_weight, b.values * b_weight)};
  return merged;
}

// Merges `count` states in local memory, whose (top, total) are consecutive and whose values lie `stride` apart.
INLINE State merge_all(local const float2* softmaxes, local const float4* values, uint stride, uint count) {
  State state = empty_state();
  _Pragma("unroll 8") for (uint i = 0; i < count; ++i) state.top = fmax(state.top, softmaxes[i].x);
  _Pragma("unroll 8") for (uint i = 0; i < count; ++i) {
    const float weight = power_of_two(softmaxes[i].x - state.top);
    state.total = fma(softmaxes[i].y, weight, state.total);
    state.values = fma(values[i * stride], (float4)weight, state.values);
  }
  return state;
}

// It reduces over lanes.
INLINE void emit_state(Attention step, global const float* sinks, Output out, uint column, uint head, uint quad,
                       State state, bool active, local Lanes* lanes) {
  const float4 factor = output_factors(step, sinks, head, (float4)state.top, (float4)state.total);
  emit_head(step, out, column, head, quad, state.values * factor, active, lanes);
}
