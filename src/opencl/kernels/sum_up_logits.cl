// Applies bans and penalties to the logits in place, and sums up each span. Eight threads take a span.
#include "sampling.cl"

#define GROUP_LOGITS (GROUP_SIZE / 8 * SPAN)
#define BANNED 0x80000000u

typedef struct {
  uint4 counts[GROUP_LOGITS / 4];  // of each token in the penalty window, and its ban
  Lanes lanes;
} SumUpScratch;

STAGE void count_tokens(global const Sampling* sampling, global const int* history, uint length, uint first_token,
                        local uint4* quads) {
  local uint* counts = (local uint*)quads;
  for (uint i = thread_index(); i < GROUP_LOGITS / 4; i += GROUP_SIZE) quads[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = length - min(length, sampling->penalty_window) + thread_index(); i < length; i += GROUP_SIZE) {
    if (history[i] - first_token < GROUP_LOGITS) atomic_inc(counts + (history[i] - first_token));
  }
  for (uint i = thread_index(); i < sampling->banned_count; i += GROUP_SIZE) {
    if (sampling->banned[i] - first_token < GROUP_LOGITS)
      atomic_or(counts + (sampling->banned[i] - first_token), BANNED);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float4 penalize(global const Sampling* sampling, float4 logits, uint4 counts) {
  float4 lowered = select(logits * sampling->repeat_penalty, logits / sampling->repeat_penalty, logits > 0.0f);
  lowered -= convert_float4(counts) * sampling->frequency_penalty + sampling->presence_penalty;
  return select(select(logits, lowered, counts != 0u), (float4)LOWEST, counts >= BANNED);
}

// `history` holds the sequence's `length` tokens. A span with a logit that is not finite gets a NaN as its mass.
STAGE void sum_up_logits_stage(global const Sampling* sampling, global const int* history, uint length, Logits logits,
                               uint group, local SumUpScratch* scratch) {
  const uint first_quad = thread_index() / 8 * (SPAN / 4) + thread_index() % 8;
  const uint group_quad = group * (GROUP_LOGITS / 4);
  float4 values[SPAN / 32];
  UNROLLED for (uint i = 0; i < SPAN / 32; ++i) values[i] = load_logits(logits, group_quad + first_quad + 8 * i);
  count_tokens(sampling, history, length, 4 * group_quad, scratch->counts);

  float top = LOWEST;
  UNROLLED for (uint i = 0; i < SPAN / 32; ++i) {
    const uint4 counts = scratch->counts[first_quad + 8 * i];
    if (any(counts != 0u)) {
      values[i] = penalize(sampling, values[i], counts);
      logits.logits[group_quad + first_quad + 8 * i] = values[i];
    }
    top = fmax(top, max4(values[i]));
  }
  top = lanes_max(top, &scratch->lanes);

  float mass = 0;
  float minus_place = LOWEST;  // of the first logit that equals `top`
  UNROLLED for (uint i = 0; i < SPAN / 32; ++i) {
    const float4 places = (float)(4 * (first_quad + 8 * i)) + (float4)(0, 1, 2, 3);
    mass += sum4(exp(values[i] - top));
    minus_place = fmax(minus_place, max4(select((float4)LOWEST, -places, values[i] == top)));
  }
  mass = lanes_sum(mass, 8, &scratch->lanes);
  minus_place = lanes_max(minus_place, &scratch->lanes);

  const uint span = group * (GROUP_SIZE / 8) + thread_index() / 8;
  if (thread_index() % 8 == 0 && span < logits.spans) {
    const Candidate best = {top, 4 * group_quad + convert_uint_sat(-minus_place)};
    logits.tops[span] = best;
    logits.masses[span] = mass;
  }
}

#ifndef STAGES_ONLY
KERNEL void sum_up_logits(SAMPLING_PARAMETERS, global const int* history, uint context) {
  local SumUpScratch scratch;
  const Column column = IN_ARENA(Column, batch.x)[get_group_id(1)];
  sum_up_logits_stage(samplings + column.sequence, history + column.sequence * context, column.position + 1,
                      LOGITS_OF(get_group_id(1)), get_group_id(0), &scratch);
}
#endif
