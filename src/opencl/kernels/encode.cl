// Encodes plain values, where the stage that made them could not.
#include "activations.cl"

STAGE void encode_stage(global const float4* values, Output out, uint group, uint column, local Lanes* lanes) {
  const uint quad = group * GROUP_SIZE + thread_index();
  const bool active = quad < out.blocks * 8;
  emit(out, column, quad / 8, active ? values[column * out.blocks * 8 + quad] : (float4)0, active, lanes);
}

#ifndef STAGES_ONLY
KERNEL void encode(ARENA, OUTPUT_PARAMETERS) {
  local Lanes lanes;
  const Output out = OUTPUT_ARGUMENTS;
  encode_stage(out.values, out, get_group_id(0), get_group_id(1), &lanes);
}
#endif
