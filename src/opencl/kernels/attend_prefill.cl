// Prefill attention in floats: a work-group takes GROUP_QUERIES consecutive columns of one head through the pages that
// they see, and makes GROUP_BLOCKS blocks of their output. store_cache has prepared the queries.
//
// Eight threads share four queries, which are the components of each float4 below. For scores a thread takes four
// positions of each run; for values, one quad of each block. Queries and weights pass through local memory.
//
// A team is the SHARERS such clusters that have the same queries. Where registers are few there are two: each scores
// one run of a page, and makes half of the blocks.
#include "attention.cl"

#define CLUSTERS (GROUP_SIZE / 8)
#define TEAMS (CLUSTERS / SHARERS)
#define GROUP_QUERIES (4 * TEAMS)
#define GROUP_BLOCKS (SHARERS * OUTPUT_BLOCKS)
#define LANE_POSITIONS (PAGE_POSITIONS / 8 / SHARERS)

// Each row has a spare vector, which puts the teams on different banks.
typedef struct {
  float4 queries[TEAMS][LARGEST_HEAD + 1];
  float4 weights[TEAMS][PAGE_POSITIONS + 1];
  float4 tops[GROUP_SIZE];  // each thread's softmax, kept here to leave registers for scoring a page
  float4 totals[GROUP_SIZE];
  Lanes lanes;
} PrefillScratch;

INLINE uint team_index(void) { return cluster_index() / SHARERS; }
INLINE uint sharer_index(void) { return cluster_index() % SHARERS; }
INLINE uint partner_index(void) { return thread_index() ^ 8; }  // the same lane of the other sharer

STAGE void load_queries(Attention step, global const float4* queries, uint head, uint first_column, uint last_column,
                        local PrefillScratch* scratch) {
  const uint4 columns = min(first_column + 4 * team_index() + (uint4)(0, 1, 2, 3), (uint4)last_column);
  const uint4 rows = (columns * step.heads + head) * (8 * head_blocks(step));
  for (uint quad = 8 * sharer_index() + lane_index(); quad < 8 * head_blocks(step); quad += 8 * SHARERS) {
    const float4 a = queries[rows.x + quad], b = queries[rows.y + quad], c = queries[rows.z + quad],
                 d = queries[rows.w + quad];
    UNROLLED for (uint i = 0; i < 4; ++i) {
      scratch->queries[team_index()][4 * quad + i] =
          (float4)(of_four(a, i), of_four(b, i), of_four(c, i), of_four(d, i));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Within a page, scores[i] is for the sum of these. Kept apart, they take one register for all.
INLINE uint first_scored(void) { return sharer_index() * RUN_POSITIONS + 4 * lane_index(); }
INLINE uint score_offset(uint i) { return i / 4 * RUN_POSITIONS + i % 4; }

INLINE float4 add_products(float4 key, local const float4* queries, float4 sums) {
  return fma(queries[3], key.wwww,
             fma(queries[2], key.zzzz, fma(queries[1], key.yyyy, fma(queries[0], key.xxxx, sums))));
}

INLINE void score_page(Attention step, global const uint4* page, local const float4* queries, float4* scores) {
  UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) scores[i] = 0;
  ROLLED for (uint quad = 0; quad < 8 * head_blocks(step); quad += 2) {
    UNROLLED for (uint run = 0; run < LANE_POSITIONS / 4; ++run) {
      Patch patch;
      load_patch(side_of(step, true), false, page + (sharer_index() + run) * run_size(step), first_scored(), quad,
                 &patch);
      // All rows' first quads come before their second, so that only one quad of the queries need be in registers.
      UNROLLED for (uint i = 0; i < 8; ++i) {
        float4 first, second;
        decode_row_of_patch(side_of(step, true), &patch, i % 4, &first, &second);
        float4* score = scores + 4 * run + i % 4;
        *score = add_products(i < 4 ? first : second, queries + 4 * (quad + i / 4), *score);
      }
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
          head_blocks(step) % GROUP_BLOCKS == 0 ? first_block + b : min(first_block + b, head_blocks(step) - 1);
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

// It overwrites scratch->tops, which must then be left alone until the next barrier.
STAGE float4 team_top(float4 top, local PrefillScratch* scratch) {
  top = lanes_reduce_each(top, false, &scratch->lanes);
  if (SHARERS == 1) return top;
  scratch->tops[thread_index()] = top;
  barrier(CLK_LOCAL_MEM_FENCE);
  return fmax(top, scratch->tops[partner_index()]);
}

STAGE float4 team_total(local PrefillScratch* scratch) {
  float4 total = scratch->totals[thread_index()];
  if (SHARERS == 2) total += scratch->totals[partner_index()];
  return lanes_reduce_each(total, true, &scratch->lanes);
}

STAGE void attend_prefill_stage(Attention step, Sources sources, global const float4* queries, uint columns, Output out,
                                uint head, uint first_column, uint group_block, local PrefillScratch* scratch) {
  const uint lane = thread_index() % 8;
  const uint team = team_index();
  const uint first_block = group_block + sharer_index() * OUTPUT_BLOCKS;
  const uint last_column = min(first_column + GROUP_QUERIES, columns) - 1;
  const Column last = sources.columns[last_column];
  const uint own_column = first_column + 4 * team;
  const uint own_position = last.position - last_column + own_column;
  const uint reach = step.window != 0 ? step.window : (uint)INT_MAX;
  const uint first_start =
      window_start(step, last.position - last_column + first_column) / PAGE_POSITIONS * PAGE_POSITIONS;
  load_queries(step, queries, head, first_column, last_column, scratch);

  scratch->tops[thread_index()] = NO_TOP;
  scratch->totals[thread_index()] = 0;
  float4 sums[OUTPUT_BLOCKS][4];
  UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] = 0;
  ROLLED for (uint start = first_start; start <= last.position; start += PAGE_POSITIONS) {
    global const uint4* page = run_of(step, sources, page_of(sources, last.sequence, start), 0, kv_head_of(step, head));
    float4 scores[LANE_POSITIONS];
    score_page(step, page, scratch->queries[team], scores);
    const float4 old_top = scratch->tops[thread_index()];
    float4 top = old_top;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      const uint4 distances = own_position - first_scored() - start + ((uint4)(0, 1, 2, 3) - score_offset(i));
      scores[i] = mask_scores(cap_scores(step, scores[i]), distances, (uint4)0, (uint4)reach);
      top = fmax(top, scores[i]);
    }
    top = team_top(top, scratch);
    const float4 fade = power_of_two(old_top - top);
    float4 total = scratch->totals[thread_index()] * fade;
    UNROLLED for (uint i = 0; i < LANE_POSITIONS; ++i) {
      const float4 weights = power_of_two(scores[i] - top);
      (scratch->weights[team] + first_scored())[score_offset(i)] = weights;
      total += weights;
    }
    scratch->totals[thread_index()] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    scratch->tops[thread_index()] = top;
    UNROLLED for (uint i = 0; i < 4 * OUTPUT_BLOCKS; ++i) sums[i / 4][i % 4] *= fade;
    weigh_page(step, page, min(last.position - start, PAGE_POSITIONS - 1u) + 1, first_block, scratch->weights[team],
               sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  float4 factors = output_factors(step, sources.sinks, head, scratch->tops[thread_index()], team_total(scratch));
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
                       get_group_id(2) * GROUP_BLOCKS, &scratch);
}
#endif
