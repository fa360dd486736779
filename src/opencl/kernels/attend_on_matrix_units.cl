// Prefill attention on matrix units: a work-group takes consecutive columns of one head through the runs that they
// see, and each team 16 of them. store_cache has prepared the queries.
//
// Patches go straight to registers. The teams that share a run meet in the L1 cache: passing runs through local
// memory was no faster.
#include "team_attention.cl"

#define TEAM_QUERIES 16
#define GROUP_QUERIES (GROUP_SIZE / 32 / PARTS * TEAM_QUERIES)

typedef struct {
  float4 exchange[PARTS > 1 ? 8 * GROUP_SIZE : 1];
  Lanes lanes;
} TileScratch;

// A block past the head's end repeats the last one. Its queries are zero, and its sums are dropped.
INLINE void take_patch(Attention step, bool of_keys, global const uint4* run, uint b, Patch* patch) {
  const uint block = PARTS * PART_BLOCKS == head_blocks(step) ? first_block_of_part() + b
                                                              : min(first_block_of_part() + b, head_blocks(step) - 1);
  const uint quad = 8 * block + patch_quad(of_keys);
  load_patch(side_of(step, of_keys), false, run + side_at(step, of_keys), patch_position(of_keys), quad, patch);
}

STAGE void attend_tiles_stage(Attention step, Sources sources, global const float4* queries, uint columns, Output out,
                              uint head, uint first_column, local TileScratch* scratch) {
  const uint last_column = min(first_column + GROUP_QUERIES, columns) - 1;
  const Column last = sources.columns[last_column];
  const uint position_of_zero = last.position - last_column;
  const uint kv_head = kv_head_of(step, head);
  const uint first_start = window_start(step, position_of_zero + first_column) / RUN_POSITIONS * RUN_POSITIONS;
  uint page = page_of(sources, last.sequence, first_start);

  const uint team_column = first_column + thread_index() / 32 / PARTS * TEAM_QUERIES;
  Team team;
  start_team(&team);
  uint positions[2];
  UNROLLED for (uint set = 0; set < 2; ++set) {
    const uint column = min(team_column + 8 * set + team_row(), last_column);
    positions[set] = position_of_zero + column;
    global const float4* query = queries + ((column * step.heads + head) * 8 * head_blocks(step) + patch_quad(true));
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) {
      const uint block = first_block_of_part() + b;
      team.queries[b][set] = block < head_blocks(step) ? query_terms(query[8 * block], query[8 * block + 1]) : (uint4)0;
    }
  }

  ROLLED for (uint start = first_start, turn = 0; start <= last.position; start += RUN_POSITIONS, ++turn) {
    global const uint4* run = run_of(step, sources, page, start, kv_head);
    page = page_of(sources, last.sequence, min(start + RUN_POSITIONS, last.position));
    Patch patches[PART_BLOCKS];
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) take_patch(step, true, run, b, patches + b);
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) score_block(step, b, patches + b, &team);
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) take_patch(step, false, run, b, patches + b);
    float4 scores[4];
    gather_scores(&team, turn, scratch->exchange, scores);
    uint4 weights[2];
    UNROLLED for (uint set = 0; set < 2; ++set) {
      weights[set] = weigh_scores(step, set, scores + 2 * set, start, window_start(step, positions[set]),
                                  positions[set] + 1, &team);
    }
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) weigh_block(step, b, patches + b, weights, &team);
  }

  const float4 factors =
      output_factors(step, sources.sinks, head, (float4)(for_sums(team.top[0]), for_sums(team.top[1])),
                     (float4)(for_sums(sum_of_query(team.total[0])), for_sums(sum_of_query(team.total[1]))));
  UNROLLED for (uint i = 0; i < 4 * PART_BLOCKS; ++i) {
    const uint column = team_column + sums_column(i % 4);
    emit_head(step, out, column, head, 8 * (first_block_of_part() + i / 4) + team_row(),
              team.sums[i / 4][i % 4] * of_four(factors, i % 4), column <= last_column, &scratch->lanes);
  }
}

#ifndef STAGES_ONLY
// The last columns see the most, so their groups start first.
KERNEL void attend_on_matrix_units(ARENA, SOURCE_PARAMETERS, global const float4* queries, OUTPUT_PARAMETERS) {
  local TileScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  const uint first_column = (uint)(get_num_groups(1) - 1 - get_group_id(1)) * GROUP_QUERIES;
  attend_tiles_stage(step, sources, queries, sources.columns[0].batch_size, out, get_group_id(0), first_column,
                     &scratch);
}
#endif
