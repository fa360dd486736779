// Finishes a projection whose sums a library's kernel has made (docs/kernel-libraries.md). A thread makes four values.
#include "projection.cl"

// `sums` is [pair][strips * 32] floats.
STAGE void finish_sums_stage(Projection step, Operands operands, global const float4* sums, uint strips,
                             global const Choice* choices, Output out, uint group, uint column, local Lanes* lanes) {
  const uint wanted = group * (GROUP_SIZE / 8) + cluster_index();
  const uint block = min(wanted, out.blocks - 1);
  const uint used = max(step.routing.used, 1u);
  const uint tiles = out.blocks / (step.routing.fans_out ? used : 1);
  const uint tile = block % tiles;

  Factors factors = {norm_factor(step, operands, column, lanes), 1};
  Biases biases = {(float4)0, (float4)0};
  float4 first = 0;
  float4 up = 0;
  for (uint i = 0; i < (step.routing.fans_in ? used : 1); ++i) {
    const uint pair = column * used + block / tiles + i;
    Choice choice = {0, 1};
    if (step.routing.experts) choice = choices[pair];
    const Biases own = biases_of(step, operands, out, choice.expert, tile);
    biases.first += own.first * (step.routing.fans_in ? choice.weight : 1.0f);
    biases.up = own.up;
    if (step.routing.fans_out) factors.weight = choice.weight;
    first += sums[(pair * strips + tile) * 8 + lane_index()];
    if (step.gated) up = sums[(pair * strips + tiles + tile) * 8 + lane_index()];
  }
  float4 values = 0;
  if (block == wanted) values = finish_rows(step, operands, out, column, block, factors, biases, first, up);
  emit(out, column, block, values, block == wanted, lanes);
}

#ifndef STAGES_ONLY
KERNEL void finish_sums(ARENA, uint4 sums, uint4 others, uint4 second, OUTPUT_PARAMETERS) {
  local Lanes lanes;
  const Projection step = PROJECTION;
  const Operands operands = {.bias = IN_ARENA(float4, others.x),
                             .input = IN_ARENA(uint4, others.y),
                             .second = IN_ARENA(float4, second.x) + second.y,
                             .second_quads = second.z};
  const Output out = OUTPUT_ARGUMENTS;
  finish_sums_stage(step, operands, IN_ARENA(float4, sums.x), sums.y, IN_ARENA(Choice, sums.z), out, get_group_id(0),
                    get_group_id(1), &lanes);
}
#endif
