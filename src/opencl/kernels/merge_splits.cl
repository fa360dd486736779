// Finishes decode attention that ran in splits: a work-group merges the states of one head of one column.
#include "softmax_state.cl"

typedef struct {
  float4 runs[MERGE_RUNS * (LARGEST_HEAD / 4 + 1)];
  Lanes lanes;
} MergeScratch;

STAGE void merge_splits_stage(Attention step, global const Column* columns, global const float4* split_states,
                              Output out, uint head, uint column, local MergeScratch* scratch) {
  const uint run = thread_index() / state_quads(step);
  const uint splits = run < merge_runs(step) ? split_count(step, columns[column].position) : 0;
  State state = empty_state();
  _Pragma("unroll 4") for (uint split = run; split < splits; split += merge_runs(step)) {
    global const float4* row = split_states + split_state_at(step, column, head, split);
    state = merge(state, make_state(row[state_quads(step)], row[thread_index() % state_quads(step)]));
  }
  emit_state(step, out, column, head, merge_across_runs(step, state, scratch->runs), &scratch->lanes);
}

#ifndef STAGES_ONLY
KERNEL void merge_splits(ARENA, uint4 places, global const float4* split_states, OUTPUT_PARAMETERS) {
  local MergeScratch scratch;
  const Attention step = ATTENTION;
  const Output out = OUTPUT_ARGUMENTS;
  merge_splits_stage(step, IN_ARENA(Column, places.x), split_states, out, get_group_id(0), get_group_id(1), &scratch);
}
#endif
