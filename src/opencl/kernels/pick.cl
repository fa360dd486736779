// Picks one column's next token, in one work-group.
//
// Nothing is sorted. Top-k, top-p and min-p each come down to a lowest logit, found by radix selection, and the draw
// takes the best logit after adding Gumbel noise. Atomics are on integers only, so their order changes nothing.
#include "sampling.cl"

#define WHOLE_MASS 0x1p31f

typedef struct {
  uint fine[256];
  uint coarse[16];
  float masses[GROUP_SIZE / 8];
  uint best_key;
  uint best_token;
  uint spans;
  uint candidates;
  uint kept_mass;
  Lanes lanes;
} PickScratch;

// Weighs each candidate as 1 if `scale` is zero, and otherwise by its share of WHOLE_MASS.
typedef struct {
  float top;
  float scale;
} Weighing;

INLINE uint weight_of(Weighing weighing, float logit) {
  return weighing.scale == 0 ? 1 : convert_uint_sat(exp(logit - weighing.top) * weighing.scale);
}

INLINE Candidate better(Candidate a, Candidate b) {
  return b.logit > a.logit || (b.logit == a.logit && b.token < a.token) ? b : a;
}

// The best of the threads' candidates.
STAGE Candidate group_best(Candidate own, local PickScratch* scratch) {
  if (thread_index() == 0) {
    scratch->best_key = 0;
    scratch->best_token = UINT_MAX;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_max(&scratch->best_key, key_of(own.logit));
  barrier(CLK_LOCAL_MEM_FENCE);
  if (key_of(own.logit) == scratch->best_key) atomic_min(&scratch->best_token, own.token);
  barrier(CLK_LOCAL_MEM_FENCE);
  const Candidate best = {value_of(scratch->best_key), scratch->best_token};
  barrier(CLK_LOCAL_MEM_FENCE);
  return best;
}

// The sum over all spans of e^(logit - top).
STAGE float total_mass(Logits logits, float top, local PickScratch* scratch) {
  float mass = 0;
  for (uint i = thread_index(); i < logits.spans; i += GROUP_SIZE)
    mass += logits.masses[i] * exp(logits.tops[i].logit - top);
  mass = lanes_sum(mass, 8, &scratch->lanes);
  if (thread_index() % 8 == 0) scratch->masses[thread_index() / 8] = mass;
  barrier(CLK_LOCAL_MEM_FENCE);
  mass = 0;
  UNROLLED for (uint i = 0; i < GROUP_SIZE / 8; ++i) mass += scratch->masses[i];
  return mass;
}

// The highest of 16 bins at which the weight from the top down reaches `wanted`, which loses the weight above it.
INLINE uint reaching_bin(local const uint* bins, uint* wanted) {
  uint bin = 15;
  uint above = 0;
  const uint target = *wanted;
  UNROLLED for (uint i = 15; i > 0; --i) {
    above += bins[i];
    if (above < target) {
      bin = i - 1;
      *wanted = target - above;
    }
  }
  return bin;
}

// The highest key at which the weight of the items from the top down reaches `wanted`; zero if it never does.
STAGE uint reaching_key(global const Candidate* items, uint count, Weighing weighing, uint wanted,
                        local PickScratch* scratch) {
  uint key = 0;
  ROLLED for (int shift = 24; shift >= 0; shift -= 8) {
    for (uint i = thread_index(); i < 256; i += GROUP_SIZE) scratch->fine[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = thread_index(); i < count; i += GROUP_SIZE) {
      const uint digits = (key_of(items[i].logit) ^ key) >> shift;
      if (digits < 256) atomic_add(&scratch->fine[digits], weight_of(weighing, items[i].logit));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread_index() < 16) {
      uint weight = 0;
      UNROLLED for (uint i = 0; i < 16; ++i) weight += scratch->fine[16 * thread_index() + (i + thread_index()) % 16];
      scratch->coarse[thread_index()] = weight;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint coarse = reaching_bin(scratch->coarse, &wanted);
    key |= (16 * coarse + reaching_bin(scratch->fine + 16 * coarse, &wanted)) << shift;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return key;
}

// Lists the tokens whose key is `lowest` or more, in any order, and returns their number. `spans` is scratch.
STAGE uint gather(Logits logits, uint lowest, global uint* spans, global Candidate* candidates,
                  local PickScratch* scratch) {
  if (thread_index() == 0) scratch->spans = scratch->candidates = scratch->kept_mass = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = thread_index(); i < logits.spans; i += GROUP_SIZE) {
    if (key_of(logits.tops[i].logit) >= lowest) spans[atomic_inc(&scratch->spans)] = i;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  const uint items = scratch->spans * 8;
  for (uint i = thread_index(); i < items; i += GROUP_SIZE) {
    const uint first_quad = spans[i / 8] * (SPAN / 4) + i % 8;
    float4 values[SPAN / 32];
    UNROLLED for (uint q = 0; q < SPAN / 32; ++q) values[q] = load_logits(logits, first_quad + 8 * q);
    UNROLLED for (uint j = 0; j < SPAN / 8; ++j) {
      const Candidate candidate = {values[j / 4].x, 4 * (first_quad + j / 4 * 8) + j % 4};
      if (key_of(candidate.logit) >= lowest && candidate.logit > LOWEST)
        candidates[atomic_inc(&scratch->candidates)] = candidate;
      values[j / 4] = values[j / 4].yzwx;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  return scratch->candidates;
}

INLINE uint scramble(uint bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
  return bits ^ bits >> 16;
}

// The rare large values, which decide a draw, come from small `uniform`, where floats are finest.
INLINE float gumbel_noise(uint seed, uint position, uint token) {
  const uint stream = scramble(scramble(seed) + position * 0x9E3779B9u);
  const float uniform = fmin(((float)scramble(stream ^ scramble(token + seed)) + 0.5f) * 0x1p-32f, 1.0f - 0x1p-24f);
  return -log(-log1p(-uniform));
}

STAGE uint draw(global const Sampling* sampling, uint position, Logits logits, float top, float mass,
                global uint* spans, global Candidate* candidates, local PickScratch* scratch) {
  const Weighing by_count = {0, 0};
  const Weighing by_mass = {top, WHOLE_MASS / mass};
  const uint top_k = sampling->top_k;
  const uint min_p_key = key_of(top + sampling->log_min_p);

  // The k-th best of the spans' tops is no higher than the k-th best logit.
  const uint span_key = reaching_key(logits.tops, top_k != 0 ? logits.spans : 0, by_count, top_k, scratch);
  const uint count = gather(logits, top_k != 0 ? span_key : min_p_key, spans, candidates, scratch);
  const uint kth_key = reaching_key(candidates, top_k != 0 ? count : 0, by_count, max(top_k, 1u), scratch);

  for (uint i = thread_index(); i < count && top_k != 0; i += GROUP_SIZE) {
    if (key_of(candidates[i].logit) >= kth_key)
      atomic_add(&scratch->kept_mass, weight_of(by_mass, candidates[i].logit));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint wanted = max((uint)(sampling->top_p * (top_k != 0 ? (float)scratch->kept_mass : WHOLE_MASS)), 1u);
  const uint top_p_key = reaching_key(candidates, sampling->top_p < 1 ? count : 0, by_mass, wanted, scratch);

  const uint lowest = max(max(kth_key, top_p_key), min_p_key);
  Candidate best = {-FLT_MAX, UINT_MAX};
  for (uint i = thread_index(); i < count; i += GROUP_SIZE) {
    Candidate noisy = candidates[i];
    if (key_of(noisy.logit) < lowest) continue;
    noisy.logit = fma(sampling->temperature, gumbel_noise(sampling->seed, position, noisy.token), noisy.logit - top);
    best = better(best, noisy);
  }
  return group_best(best, scratch).token;
}

// NO_TOKEN if the logits are not finite. Without `draws`, the likeliest token.
STAGE int pick_stage(bool draws, global const Sampling* sampling, uint position, Logits logits, global uint* spans,
                     global Candidate* candidates, local PickScratch* scratch) {
  Candidate best = {-FLT_MAX, UINT_MAX};
  for (uint i = thread_index(); i < logits.spans; i += GROUP_SIZE) best = better(best, logits.tops[i]);
  best = group_best(best, scratch);
  const float mass = total_mass(logits, best.logit, scratch);
  if (draws) best.token = draw(sampling, position, logits, best.logit, mass, spans, candidates, scratch);
  return isfinite(mass) && best.token < logits.vocabulary ? (int)best.token : NO_TOKEN;
}

#ifndef STAGES_ONLY
// Also turns the column into the one that follows it, so that the next batch needs nothing from the host.
KERNEL void pick(SAMPLING_PARAMETERS, global uint* spans, global Candidate* candidates, global int* picks) {
  local PickScratch scratch;
  const uint index = get_group_id(0);
  const Column column = IN_ARENA(Column, batch.x)[index];
  const Logits logits = LOGITS_OF(index);
  const int token = pick_stage(DRAWS, samplings + column.sequence, column.position, logits,
                               spans + index * logits.spans, candidates + index * logits.vocabulary, &scratch);
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (thread_index() == 0) {
    const Column next = {max(token, 0), column.position + 1, column.sequence, 1};
    IN_ARENA(Column, batch.x)[index] = next;
    picks[1 + index] = token;
    if (index == 0) ++*(global uint*)picks;  // by this count the host knows that the launch ran
  }
}
#endif
