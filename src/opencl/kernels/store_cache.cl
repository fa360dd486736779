// Puts a batch's keys and values into the cache, before its columns attend to each other.
#include "heads.cl"

typedef struct {
  HeadScratch heads;
  Lanes lanes;
} StoreScratch;

// From a `first_head` of zero it also writes the prepared queries, as [column][head][head_blocks() * 8].
STAGE void store_cache_stage(Attention step, Sources sources, uint first_head, global float4* queries, uint group,
                             uint index, local StoreScratch* scratch) {
  const Column column = sources.columns[index];
  const uint page = page_of(sources, column.sequence, column.position);
  const uint wanted = first_head + (group * GROUP_SIZE + thread_index()) / padded_quads(step);
  const uint head = min(wanted, step.heads + (owns_cache(step) ? 2 * step.kv_heads : 0) - 1);
  const RawQuad raw = load_quad(step, sources, index, head);
  const float4 x = prepare_quad(step, head, raw, angles_at(step, load_turns(step, sources), column.position),
                                &scratch->heads, &scratch->lanes);
  cache_quad(step, sources, column, page, head, x, head == wanted, &scratch->lanes);
  const uint quad = own_quad(step);
  if (wanted < step.heads && quad < 8 * head_blocks(step))
    queries[(index * step.heads + head) * 8 * head_blocks(step) + quad] = x;
}

#ifndef STAGES_ONLY
KERNEL void store_cache(ARENA, SOURCE_PARAMETERS, global float4* queries) {
  local StoreScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  store_cache_stage(step, sources, FIRST_HEAD, queries, get_group_id(0), get_group_id(1), &scratch);
}
#endif
