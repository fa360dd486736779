// Adds up each column's pairs, best expert first. A thread makes four values.
#include "activations.cl"

STAGE void sum_experts_stage(uint used, bool adds_to_output, global const float4* pairs, Output out, uint group,
                             uint column, local Lanes* lanes) {
  const uint quad = group * GROUP_SIZE + thread_index();
  const uint quads = out.blocks * 8;
  float4 sum = 0;
  if (quad < quads) {
    _Pragma("unroll 8") for (uint rank = 0; rank < used; ++rank) sum += pairs[(column * used + rank) * quads + quad];
    if (adds_to_output) sum += out.values[column * quads + quad];
  }
  emit(out, column, quad / 8, sum, quad < quads, lanes);
}

#ifndef STAGES_ONLY
KERNEL void sum_experts(ARENA, uint4 pairs, OUTPUT_PARAMETERS) {
  local Lanes lanes;
  const Output out = OUTPUT_ARGUMENTS;
  sum_experts_stage(USED, ADDS_TO_OUTPUT, IN_ARENA(float4, pairs.x), out, get_group_id(0), get_group_id(1), &lanes);
}
#endif
