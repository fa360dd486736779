// Puts a batch's keys and values into the cache, a pair for each thread, before its columns attend to each other.
#include "attention.cl"

STAGE void store_cache_stage(Attention step, Sources sources, uint group, uint index, local Lanes* lanes) {
  const Column column = sources.columns[index];
  const uint item = group * GROUP_SIZE + thread_index();
  const uint pairs = step.padded_size / 2;
  const uint head = step.heads + min(item / pairs, 2 * step.kv_heads - 1);
  const float2 x = prepare_pair(step, sources, index, column.position, head, item % pairs, lanes);
  if (item / pairs < 2 * step.kv_heads) store_pair(step, sources, column, head, item % pairs, narrow_to_halves(x));
}

#ifndef STAGES_ONLY
KERNEL void store_cache(SOURCE_PARAMETERS) {
  local Lanes lanes;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  store_cache_stage(step, sources, get_group_id(0), get_group_id(1), &lanes);
}
#endif
