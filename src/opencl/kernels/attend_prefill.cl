// Prefill attention in floats: a work-group takes GROUP_QUERIES consecutive columns of one head through the pages that
// they see, and makes OUTPUT_BLOCKS blocks of their output. store_cache has prepared the queries.
//
// Eight threads share four queries, which are the components of each float4 below. For scores a thread takes four
// positions of each run; for values, one quad of each block. Queries and weights pass through local memory.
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

STAGE void load_queries(Attention step, global const float4* queries, uint head, uint first_column, uint last_column,
                        local PrefillScratch* scratch) {
  const uint4 columns = min(first_column + 4 * cluster_index() + (uint4)(0, 1, 2, 3), (uint4)last_column);
  const uint4 rows = (columns * step.heads + head) * (8 * head_blocks(step));
  for (uint quad = lane_index(); quad < 8 * head_blocks(step); quad += 8) {
    const float4 a = queries[rows.x + quad], b = queries[rows.y + quad], c = queries[rows.z + quad],
                 d = queries[rows.w + quad];
    UNROLLED for (uint i = 0; i < 4; ++i) {
      scratch->queries[cluster_index()][4 * quad + i] =
          (float4)(of_four(a, i), of_four(b, i), of_four(c, i), of_four(d, i));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Within a page, for scores[i].
INLINE uint score_position(uint i) { return i / 4 * RUN_POSITIONS + 4 * lane_index() + i % 4; }

INLINE float4 add_products(float4 key, local const float4* queries, float4 sums) {
  return fma(queries[3], key.wwww,
             fma(queries[2], key.zzzz, fma(queries[1], key.yyyy, fma(queries[0], key.xxxx, sums))));
}

INLINE void score_page(Attention step, global const uint4* page, local const float4* queries, float4* scores) {
  UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) scores[i] = 0;
  ROLLED for (uint quad = 0; quad < 8 * head_blocks(step); quad += 2) {
    Patch patch;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      if (i % 4 == 0)
        load_patch(side_of(step, true), false, page + i / 4 * run_size(step), score_position(i), quad, &patch);
      float4 first, second;
      decode_row_of_patch(side_of(step, true), &patch, i % 4, &first, &second);
      scores[i] = add_products(second, queries + 4 * quad + 4, add_products(first, queries + 4 * quad, scores[i]));
    }
  }
}

// sums[block][value] runs over the queries.
INLINE void weigh_page(Attention step, global const uint4* page, uint positions, uint first_block,
                       local const float4* weights, float4 sums[OUTPUT_BLOCKS][4]) {
  ROLLED for (uint position = 0; position < positions; position += 4) {
    global const uint4* side = page + (position / RUN_POSITIONS * run_size(step) + side_at(step, false));
    UNROLLED for (uint b = 0; b < OUTPUT_BLOCKS; ++b) {
      const uint block =
          head_blocks(step) % OUTPUT_BLOCKS == 0 ? first_block + b : min(first_block + b, head_blocks(step) - 1);
      Patch patch;
      load_half_patch(side_of(step, false), side, position, 8 * block + lane_index(), &patch);
      UNROLLED for (uint row = 0; row < 2; ++row) {
        float4 first, second;
        decode_row_of_patch(side_of(step, false), &patch, row, &first, &second);
        UNROLLED for (uint i = 0; i < 4; ++i) {
          sums[b][i] = fma(weights[position + 2 * row], (float4)of_four(first, i), sums[b][i]);
          sums[b][i] = fma(weights[position + 2 * row + 1], (float4)of_four(second, i), sums[b][i]);
        }
      }
    }
  }
}

INLINE float4 lanes_reduce_each(float4 v, bool adds, local Lanes* lanes) {
  LANES_LOOP for (uint i = 0; i < 4; ++i) v = (float4)(v.yzw, reduce_lanes(v.x, 8, adds, lanes));
  return v;
}

STAGE void attend_prefill_stage(Attention step, Sources sources, global const float4* queries, uint columns, Output out,
                                uint head, uint first_column, uint first_block, local PrefillScratch* scratch) {
  const uint lane = thread_index() % 8;
  const uint cluster = thread_index() / 8;
  const uint last_column = min(first_column + GROUP_QUERIES, columns) - 1;
  const Column last = sources.columns[last_column];
  const uint own_column = first_column + 4 * cluster;
  const uint4 positions = min(last.position - last_column + own_column + (uint4)(0, 1, 2, 3), (uint4)last.position);
  const uint4 firsts = (uint4)(window_start(step, positions.x), window_start(step, positions.y),
                               window_start(step, positions.z), window_start(step, positions.w));
  const uint first_start =
      window_start(step, last.position - last_column + first_column) / PAGE_POSITIONS * PAGE_POSITIONS;
  load_queries(step, queries, head, first_column, last_column, scratch);

  float4 top = NO_TOP;
  float4 total = 0;
  float4 sums[OUTPUT_BLOCKS][4];
  UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] = 0;
  ROLLED for (uint start = first_start; start <= last.position; start += PAGE_POSITIONS) {
    global const uint4* page = run_of(step, sources, page_of(sources, last.sequence, start), 0, kv_head_of(step, head));
    float4 scores[LANE_POSITIONS];
    score_page(step, page, scratch->queries[cluster], scores);
    float4 new_top = top;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      scores[i] = mask_scores(cap_scores(step, scores[i]), (uint4)(start + score_position(i)), firsts, positions + 1u);
      new_top = fmax(new_top, scores[i]);
    }
    new_top = lanes_reduce_each(new_top, false, &scratch->lanes);
    const float4 fade = power_of_two(top - new_top);
    top = new_top;
    total *= fade;
    UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] *= fade;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      const float4 weights = power_of_two(scores[i] - top);
      scratch->weights[cluster][score_position(i)] = weights;
      total += weights;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    weigh_page(step, page, min(last.position + 1 - start, (uint)PAGE_POSITIONS), first_block, scratch->weights[cluster],
               sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  float4 factors = output_factors(step, sources.sinks, head, top, lanes_reduce_each(total, true, &scratch->lanes));
  ROLLED for (uint query = 0; query < 4; ++query) {
    UNROLLED for (uint b = 0; b < OUTPUT_BLOCKS; ++b) {
      const float4 values = (float4)(sums[b][0].x, sums[b][1].x, sums[b][2].x, sums[b][3].x) * factors.x;
      emit_head(step, out, own_column + query, head, (first_block + b) * 8 + lane, values,
                own_column + query <= last_column, &scratch->lanes);
      UNROLLED for (uint i = 0; i < 4; ++i) sums[b][i] = sums[b][i].yzwx;
    }
    factors = factors.yzwx;
  }
}

#ifndef STAGES_ONLY
// The last columns see the most, so their groups start first.
KERNEL void attend_prefill(ARENA, SOURCE_PARAMETERS, global const float4* queries, OUTPUT_PARAMETERS) {
  local PrefillScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  const uint first_column = (uint)(get_num_groups(1) - 1 - get_group_id(1)) * GROUP_QUERIES;
  attend_prefill_stage(step, sources, queries, sources.columns[0].batch_size, out, get_group_id(0), first_column,
                       get_group_id(2) * OUTPUT_BLOCKS, &scratch);
}
#endif
