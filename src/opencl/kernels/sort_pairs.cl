// Sorts a prompt's pairs by expert, keeping their order within each, and cuts them into runs of RUN_PAIRS at most.
//
// A work-group places one expert's pairs. Atomics only count, so their order changes nothing.
#include "routing.cl"

typedef struct {
  uint counts[LARGEST_EXPERTS];
  uint found[GROUP_SIZE];  // of this expert's pairs, in each thread's stretch
  uint pairs_before;
  uint runs_before;
} SortScratch;

INLINE uint runs_of(uint pairs) { return (pairs + RUN_PAIRS - 1) / RUN_PAIRS; }

// `runs` gets runs_of(pairs) + experts entries, of which the surplus ones are empty.
STAGE void sort_pairs_stage(Routing routing, global const Choice* choices, uint pairs, global uint* order,
                            global Run* runs, uint expert, local SortScratch* scratch) {
  for (uint i = thread_index(); i < routing.experts; i += GROUP_SIZE) scratch->counts[i] = 0;
  if (thread_index() == 0) scratch->pairs_before = scratch->runs_before = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint stretch = (pairs + GROUP_SIZE - 1) / GROUP_SIZE;
  const uint first = min(thread_index() * stretch, pairs);
  const uint end = min(first + stretch, pairs);
  uint found = 0;
  _Pragma("unroll 8") for (uint pair = first; pair < end; ++pair) {
    const uint chosen = choices[pair].expert;
    atomic_inc(&scratch->counts[chosen]);
    found += chosen == expert;
  }
  scratch->found[thread_index()] = found;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (uint i = thread_index(); i < expert; i += GROUP_SIZE) {
    atomic_add(&scratch->pairs_before, scratch->counts[i]);
    atomic_add(&scratch->runs_before, runs_of(scratch->counts[i]));
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (found != 0) {
    uint place = scratch->pairs_before;
    for (uint i = 0; i < thread_index(); ++i) place += scratch->found[i];
    for (uint pair = first; pair < end; ++pair) {
      if (choices[pair].expert == expert) order[place++] = pair;
    }
  }

  const uint count = scratch->counts[expert];
  const uint own_runs =
      expert + 1 < routing.experts ? runs_of(count) : runs_of(pairs) + routing.experts - scratch->runs_before;
  for (uint i = thread_index(); i < own_runs; i += GROUP_SIZE) {
    const Run run = {expert, scratch->pairs_before + i * RUN_PAIRS,
                     min(sub_sat(count, i * RUN_PAIRS), (uint)RUN_PAIRS)};
    runs[scratch->runs_before + i] = run;
  }
}

#ifndef STAGES_ONLY
KERNEL void sort_pairs(ARENA, uint4 routed) {
  local SortScratch scratch;
  const Routing routing = ROUTING;
  sort_pairs_stage(routing, IN_ARENA(Choice, routed.x), *IN_ARENA(uint, routed.w), IN_ARENA(uint, routed.y),
                   IN_ARENA(Run, routed.z), get_group_id(0), &scratch);
}
#endif
