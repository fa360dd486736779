// Attention over some of the positions, in a form that merges with attention over others; and how decode attention
// shares out the positions.
//
// A tile is as many positions as give each thread four chunks of keys and four of values. Up to UNSPLIT_TILES tiles
// are one split. Past that, tile t goes to split t % MOST_SPLITS. So the order of all additions depends on a column's
// position alone.
//
// In memory a state is a row of float4: its padded_size / 4 quads, then (top, total, 0, 0).
#include "attention.cl"

#define MERGE_RUNS 8

typedef struct {
  float top;      // the highest score
  float total;    // of 2^(score - top)
  float4 values;  // one quad of the values, weighted likewise
} State;

INLINE uint tile_positions(Attention step) { return GROUP_SIZE * 32 / step.padded_size; }
INLINE uint tile_count(Attention step, uint position) { return position / tile_positions(step) + 1; }
INLINE uint split_count(Attention step, uint position) {
  return tile_count(step, position) <= UNSPLIT_TILES ? 1 : min(tile_count(step, position), (uint)MOST_SPLITS);
}

INLINE uint state_quads(Attention step) { return step.padded_size / 4; }
INLINE uint state_size(Attention step) { return state_quads(step) + 1; }
INLINE uint merge_runs(Attention step) { return min(GROUP_SIZE / state_quads(step), (uint)MERGE_RUNS); }

// Of a split's state in global memory.
INLINE uint split_state_at(Attention step, uint column, uint head, uint split) {
  return ((column * step.heads + head) * MOST_SPLITS + split) * state_size(step);
}

INLINE State make_state(float4 softmax, float4 values) {
  const State state = {softmax.x, softmax.y, values};
  return state;
}

INLINE State empty_state(void) { return make_state((float4)(LOWEST, 0, 0, 0), (float4)0); }

// Merging with an empty state changes no bit.
INLINE State merge(State a, State b) {
  const float fade = power_of_two(-fabs(a.top - b.top));
  const float a_weight = a.top < b.top ? fade : 1.0f;
  const float b_weight = a.top < b.top ? 1.0f : fade;
  const State merged = {fmax(a.top, b.top), fma(a.total, a_weight, b.total * b_weight),
                        fma(a.values, (float4)a_weight, b.values * b_weight)};
  return merged;
}

// Merges `count` consecutive states in local memory.
INLINE State merge_rows(Attention step, local const float4* rows, uint count, uint quad) {
  State state = empty_state();
  _Pragma("unroll 8") for (uint i = 0; i < count; ++i) {
    local const float4* row = rows + i * state_size(step);
    state = merge(state, make_state(row[state_quads(step)], row[quad]));
  }
  return state;
}

// Thread run * state_quads() + quad brings one quad of one run's state. The threads of run 0 get the merged state.
STAGE State merge_across_runs(Attention step, State own, local float4* rows) {
  const uint run = thread_index() / state_quads(step);
  const uint quad = thread_index() % state_quads(step);
  if (run < merge_runs(step)) {
    rows[run * state_size(step) + quad] = own.values;
    if (quad == 0) rows[run * state_size(step) + state_quads(step)] = (float4)(own.top, own.total, 0, 0);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return run == 0 ? merge_rows(step, rows, merge_runs(step), quad) : own;
}

STAGE void emit_state(Attention step, Output out, uint column, uint head, State state, local Lanes* lanes) {
  const bool active = thread_index() < state_quads(step);
  if (joins_lanes(active))
    emit_head(step, out, column, head, thread_index(), state.values / state.total, active, lanes);
}
