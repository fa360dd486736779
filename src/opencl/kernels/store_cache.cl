// Puts a batch's keys and values into the cache, a pair for each thread, before its columns attend to each other.
#include "attention.cl"

// From a `first_head` of zero it also writes the queries, prepared and in f16, to `queries`.
STAGE void store_cache_stage(Attention step, Sources sources, uint first_head, global uint* queries, uint group,
                             uint index, local Lanes* lanes) {
  const Column column = sources.columns[index];
  const uint item = group * GROUP_SIZE + thread_index();
  const uint pair = item % (step.padded_size / 2);
  const uint wanted = first_head + item / (step.padded_size / 2);
  const uint head = min(wanted, step.heads + 2 * step.kv_heads - 1);
  const uint halves = narrow_to_halves(prepare_pair(step, sources, index, column.position, head, pair, lanes));
  if (head != wanted || 2 * pair >= step.head_size) return;
  if (head < step.heads) {
    queries[(index * step.heads + head) * (step.head_size / 2) + pair] = halves;
  } else {
    store_pair(step, sources, column, head, pair, halves);
  }
}

#ifndef STAGES_ONLY
KERNEL void store_cache(ARENA, SOURCE_PARAMETERS, global uint* queries) {
  local Lanes lanes;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  store_cache_stage(step, sources, FIRST_HEAD, queries, get_group_id(0), get_group_id(1), &lanes);
}
#endif
