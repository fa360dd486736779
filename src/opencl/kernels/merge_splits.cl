// Finishes decode attention that ran in splits: a work-group merges one block of one head of one column.
#include "softmax_state.cl"

#define MERGERS (GROUP_SIZE / 8)

typedef struct {
  float4 values[GROUP_SIZE];
  float2 softmaxes[MERGERS];
  Lanes lanes;
} MergeScratch;

// Each eight threads bring a state. The first `results` of them get one that merges `count` of those.
STAGE State merge_clusters(State own, uint count, uint results, local MergeScratch* scratch) {
  scratch->values[thread_index()] = own.values;
  if (lane_index() == 0) scratch->softmaxes[cluster_index()] = (float2)(own.top, own.total);
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint first = cluster_index() * count;
  if (cluster_index() < results)
    own = merge_all(scratch->softmaxes + first, scratch->values + (8 * first + lane_index()), 8, count);
  return own;
}

STAGE void merge_splits_stage(Attention step, global const Column* columns, global const float* sinks,
                              global const float4* split_states, Output out, uint head, uint block, uint column,
                              local MergeScratch* scratch) {
  const uint quad = 8 * block + lane_index();
  if (step.has_sinks) fetch_ahead((global const float4*)sinks + head / 4);
  // Loads do not wait to learn which splits count.
  const uint splits = split_count(step, columns[column].position);
  State state = empty_state();
  _Pragma("unroll 8") for (uint done = 0; done < MOST_SPLITS; done += MERGERS) {
    const uint split = done + cluster_index();
    global const float4* row = split_states + split_state_at(step, column, head, min(split, MOST_SPLITS - 1u));
    const float2 softmax = row[state_quads(step)].xy;
    const float4 values = row[quad];
    state =
        merge(state, make_state(split < splits ? softmax : (float2)(NO_TOP, 0), split < splits ? values : (float4)0));
  }
  if (MERGERS > 8) state = merge_clusters(state, MERGERS / 4, 4, scratch);
  if (MERGERS > 8) barrier(CLK_LOCAL_MEM_FENCE);
  state = merge_clusters(state, MERGERS > 8 ? 4 : MERGERS, 1, scratch);
  const bool finishes = cluster_index() == 0;
  if (joins_lanes(finishes)) emit_state(step, sinks, out, column, head, quad, state, finishes, &scratch->lanes);
}

#ifndef STAGES_ONLY
KERNEL void merge_splits(ARENA, uint4 places, global const float4* split_states, OUTPUT_PARAMETERS) {
  local MergeScratch scratch;
  const Attention step = ATTENTION;
  const Output out = OUTPUT_ARGUMENTS;
  merge_splits_stage(step, IN_ARENA(Column, places.x), IN_ARENA(float, places.y), split_states, out, get_group_id(0),
                     get_group_id(2), get_group_id(1), &scratch);
}
#endif
