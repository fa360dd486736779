// Prefill attention: a work-group takes GROUP_QUERIES consecutive columns of one head through the cache, a page at
// a time, and makes OUTPUT_BLOCKS blocks of their output.
//
// Eight threads share four queries, which are the components of each float4 below. For scores a thread takes every
// eighth position of the page; for values, one quad of each block. Queries and weights pass through local memory.
#include "attention.cl"

#define CLUSTERS (GROUP_SIZE / 8)
#define GROUP_QUERIES (4 * CLUSTERS)
#define LANE_POSITIONS (PAGE_POSITIONS / 8)

// Each row has a spare vector, which puts the clusters on different banks.
typedef struct {
  float4 queries[CLUSTERS][LARGEST_HEAD + 1];
  float4 weights[CLUSTERS][PAGE_POSITIONS + 1];
  Lanes lanes;
} PrefillScratch;

STAGE void prepare_queries(Attention step, Sources sources, uint head, uint first_column, uint last_column,
                           local PrefillScratch* scratch) {
  const uint cluster = thread_index() / 8;
  ROLLED for (uint item = 0; item < step.padded_size / 4; ++item) {
    const uint column = min(first_column + 4 * cluster + item % 4, last_column);
    const uint pair = item / 4 * 8 + thread_index() % 8;
    const float2 x = prepare_pair(step, sources, column, sources.columns[column].position, head, pair, &scratch->lanes);
    local float* queries = (local float*)(scratch->queries[cluster] + 2 * pair) + item % 4;
    queries[0] = x.x;
    queries[4] = x.y;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float4 add_products(float4 key, local const float4* queries, float4 sums) {
  return fma(queries[3], key.wwww,
             fma(queries[2], key.zzzz, fma(queries[1], key.yyyy, fma(queries[0], key.xxxx, sums))));
}

INLINE void score_page(Attention step, global const uint4* page, local const float4* queries, float4* scores) {
  UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) scores[i] = 0;
  ROLLED for (uint chunk = 0; chunk < chunks(step); ++chunk) {
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      const uint4 key = page[key_at(thread_index() % 8, chunk) + 8 * i];
      scores[i] = add_products(widen_four(key.xy), queries + 8 * chunk, scores[i]);
      scores[i] = add_products(widen_four(key.zw), queries + 8 * chunk + 4, scores[i]);
    }
  }
}

// sums[block][value] runs over the queries.
INLINE void weigh_page(Attention step, global const uint4* page, uint positions, uint first_quad,
                       local const float4* weights, float4 sums[OUTPUT_BLOCKS][4]) {
  global const uint2* values = (global const uint2*)(page + value_at(step, 0, 0));
  const uint quads = step.head_size / 4;
  _Pragma("unroll 4") for (uint position = 0; position < positions; ++position) {
    const float4 weight = weights[position];
    UNROLLED for (uint b = 0; b < OUTPUT_BLOCKS; ++b) {
      const uint quad = quads % (8 * OUTPUT_BLOCKS) == 0 ? first_quad + 8 * b : min(first_quad + 8 * b, quads - 1);
      const float4 value = widen_four(values[position * quads + quad]);
      sums[b][0] = fma(weight, value.xxxx, sums[b][0]);
      sums[b][1] = fma(weight, value.yyyy, sums[b][1]);
      sums[b][2] = fma(weight, value.zzzz, sums[b][2]);
      sums[b][3] = fma(weight, value.wwww, sums[b][3]);
    }
  }
}

INLINE float4 lanes_reduce_each(float4 v, bool adds, local Lanes* lanes) {
  LANES_LOOP for (uint i = 0; i < 4; ++i) v = (float4)(v.yzw, reduce_lanes(v.x, 8, adds, lanes));
  return v;
}

STAGE void attend_prefill_stage(Attention step, Sources sources, uint columns, Output out, uint head, uint first_column,
                                uint first_block, local PrefillScratch* scratch) {
  const uint lane = thread_index() % 8;
  const uint cluster = thread_index() / 8;
  const uint last_column = min(first_column + GROUP_QUERIES, columns) - 1;
  const Column last = sources.columns[last_column];
  const uint own_column = first_column + 4 * cluster;
  const uint4 positions = min(last.position - last_column + own_column + (uint4)(0, 1, 2, 3), (uint4)last.position);
  prepare_queries(step, sources, head, first_column, last_column, scratch);

  float4 top = LOWEST;
  float4 total = 0;
  float4 sums[OUTPUT_BLOCKS][4];
  UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] = 0;
  ROLLED for (uint start = 0; start <= last.position; start += PAGE_POSITIONS) {
    global const uint4* page = page_of(step, sources, last.sequence, start, kv_head_of(step, head));
    float4 scores[LANE_POSITIONS];
    score_page(step, page, scratch->queries[cluster], scores);
    float4 new_top = top;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      scores[i] = select(scores[i], (float4)LOWEST, start + 8 * i + lane > positions);
      new_top = fmax(new_top, scores[i]);
    }
    new_top = lanes_reduce_each(new_top, false, &scratch->lanes);
    const float4 fade = power_of_two(top - new_top);
    top = new_top;
    total *= fade;
    UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] *= fade;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      const float4 weights = select(power_of_two(scores[i] - top), (float4)0, scores[i] == LOWEST);
      scratch->weights[cluster][8 * i + lane] = weights;
      total += weights;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    weigh_page(step, page, min(last.position + 1 - start, (uint)PAGE_POSITIONS), first_block * 8 + lane,
               scratch->weights[cluster], sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  total = lanes_reduce_each(total, true, &scratch->lanes);
  ROLLED for (uint query = 0; query < 4; ++query) {
    UNROLLED for (uint b = 0; b < OUTPUT_BLOCKS; ++b) {
      const float4 values = (float4)(sums[b][0].x, sums[b][1].x, sums[b][2].x, sums[b][3].x) / total.x;
      emit_head(step, out, own_column + query, head, (first_block + b) * 8 + lane, values,
                own_column + query <= last_column, &scratch->lanes);
      UNROLLED for (uint i = 0; i < 4; ++i) sums[b][i] = sums[b][i].yzwx;
    }
    total = total.yzwx;
  }
}

#ifndef STAGES_ONLY
// The last columns see the most, so their groups start first.
KERNEL void attend_prefill(ARENA, SOURCE_PARAMETERS, OUTPUT_PARAMETERS) {
  local PrefillScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  const uint first_column = (uint)(get_num_groups(1) - 1 - get_group_id(1)) * GROUP_QUERIES;
  attend_prefill_stage(step, sources, sources.columns[0].batch_size, out, get_group_id(0), first_column,
                       get_group_id(2) * OUTPUT_BLOCKS, &scratch);
}
#endif
