// Prefill attention on matrix units: a work-group takes consecutive columns of one head through the cache, a page at
// a time, and each team 16 of them. Heads are whole blocks, and store_cache has prepared the queries.
//
// Scores are queries by keys, which leaves thread 4g + t with those of queries g and g + 8. As weights they are then
// the right operand, and the values the left one, which leaves sums as emit() takes them. A page's keys are copied
// while the last one's values are used, and its values while its keys are.
#include "attention.cl"

#define TEAM_QUERIES 16
#define GROUP_QUERIES (GROUP_SIZE / 32 * TEAM_QUERIES)
#define HEAD_BLOCKS (LARGEST_HEAD / 32)
#define PAGE_TILES (PAGE_POSITIONS / 8)

// The spare vectors spread the banks.
typedef struct {
  uint4 keys[LARGEST_HEAD / 8][PAGE_POSITIONS + 2];
  uint4 values[PAGE_POSITIONS][LARGEST_HEAD / 8 + 1];
  Lanes lanes;
} TileScratch;

// For a thread's two queries.
typedef struct {
  float2 top;
  float2 total;  // of this thread's weights only
} Softmax;

INLINE void stage_page(Attention step, global const uint4* page, bool values, local TileScratch* scratch) {
  const uint size = PAGE_POSITIONS * chunks(step);
  UNROLLED for (uint done = 0; done < PAGE_POSITIONS * LARGEST_HEAD / 8; done += GROUP_SIZE) {
    const uint i = done + thread_index();
    if (i >= size) continue;
    if (values) start_copy(&scratch->values[i / chunks(step)][i % chunks(step)], page + size + i);
    if (!values) start_copy(&scratch->keys[i / PAGE_POSITIONS][i % PAGE_POSITIONS], page + i);
  }
  end_copies();
}

// scores[i] is positions 8i + 2t and the next, for one query and then for the other.
INLINE void score_page(Attention step, const uint4 queries[HEAD_BLOCKS][2], float4* scores,
                       local const TileScratch* scratch) {
  UNROLLED for (uint i = 0; i < PAGE_TILES; ++i) scores[i] = 0;
  UNROLLED for (uint b = 0; b < HEAD_BLOCKS; ++b) {
    if (b >= step.head_size / 32) continue;
    UNROLLED for (uint i = 0; i < PAGE_TILES; ++i) {
      const uint4 key = scratch->keys[4 * b + thread_index() % 4][8 * i + lane_index()];
      scores[i] = multiply_tiles(TERMS_HALF, queries[b][0].xy, queries[b][1].xy, key.xy, scores[i]);
      scores[i] = multiply_tiles(TERMS_HALF, queries[b][0].zw, queries[b][1].zw, key.zw, scores[i]);
    }
  }
}

// From a value for each of a thread's queries to one for each of its columns of sums.
INLINE float4 for_sums(float2 values) {
  const uint even = thread_index() % 4 * 8;
  return (float4)(read_from_team(values.x, even), read_from_team(values.x, even + 4), read_from_team(values.y, even),
                  read_from_team(values.y, even + 4));
}

// Turns scores into weights, and returns the factor for all that came before. `visible` counts the page's positions.
INLINE float2 weigh_scores(float4* scores, int2 visible, Softmax* softmax) {
  float4 tops = softmax->top.xxyy;
  UNROLLED for (uint i = 0; i < PAGE_TILES; ++i) {
    const int4 positions = (int)(8 * i + thread_index() % 4 * 2) + (int4)(0, 1, 0, 1);
    scores[i] = select((float4)LOWEST, scores[i], positions < visible.xxyy);
    tops = fmax(tops, scores[i]);
  }
  float2 top = fmax(tops.xz, tops.yw);
  UNROLLED for (uint mask = 1; mask < 4; mask *= 2) top =
      fmax(top, (float2)(shuffle_xor(top.x, mask), shuffle_xor(top.y, mask)));
  const float2 fade = power_of_two(softmax->top - top);
  softmax->top = top;
  softmax->total *= fade;
  UNROLLED for (uint i = 0; i < PAGE_TILES; ++i) {
    scores[i] = power_of_two(scores[i] - top.xxyy);
    softmax->total += scores[i].xz + scores[i].yw;
  }
  return fade;
}

INLINE uint2 value_quad(local const TileScratch* scratch, uint position, uint quad) {
  return ((local const uint2*)scratch->values[position])[quad];
}

INLINE void weigh_page(Attention step, const float4* weights, float4 sums[HEAD_BLOCKS][4],
                       local const TileScratch* scratch) {
  UNROLLED for (uint i = 0; i < PAGE_TILES; i += 2) {
    const uint2 first = (uint2)(pack_halves(weights[i].xy), pack_halves(weights[i + 1].xy));
    const uint2 second = (uint2)(pack_halves(weights[i].zw), pack_halves(weights[i + 1].zw));
    UNROLLED for (uint b = 0; b < HEAD_BLOCKS; ++b) {
      if (b >= step.head_size / 32) continue;
      const uint position = 8 * i + thread_index() % 4 * 2;
      const uint quad = 8 * b + lane_index();
      const uint4 even = (uint4)(value_quad(scratch, position, quad), value_quad(scratch, position + 8, quad));
      const uint4 odd = (uint4)(value_quad(scratch, position + 1, quad), value_quad(scratch, position + 9, quad));
      const uint4 low = (even & 0xFFFFu) | odd << 16;
      const uint4 high = even >> 16 | (odd & 0xFFFF0000u);
      const uint2 rows[4] = {low.xz, high.xz, low.yw, high.yw};
      multiply_four_rows(TERMS_HALF, rows, first, &sums[b][0], &sums[b][1]);
      multiply_four_rows(TERMS_HALF, rows, second, &sums[b][2], &sums[b][3]);
    }
  }
}

STAGE void attend_tiles_stage(Attention step, Sources sources, global const uint4* all_queries, uint columns,
                              Output out, uint head, uint first_column, local TileScratch* scratch) {
  const uint last_column = min(first_column + GROUP_QUERIES, columns) - 1;
  const Column last = sources.columns[last_column];
  const uint kv_head = kv_head_of(step, head);
  global const uint4* page = page_of(step, sources, last.sequence, 0, kv_head);
  stage_page(step, page, false, scratch);

  const uint team_column = first_column + thread_index() / 32 * TEAM_QUERIES;
  const uint2 own = min(team_column + lane_index() + (uint2)(0, 8), (uint2)last_column);
  const uint2 rows = (own * step.heads + head) * chunks(step) + thread_index() % 4;
  uint4 queries[HEAD_BLOCKS][2];
  float4 sums[HEAD_BLOCKS][4];
  UNROLLED for (uint b = 0; b < HEAD_BLOCKS; ++b) {
    if (b >= step.head_size / 32) continue;
    queries[b][0] = all_queries[rows.x + 4 * b];
    queries[b][1] = all_queries[rows.y + 4 * b];
    UNROLLED for (uint c = 0; c < 4; ++c) sums[b][c] = 0;
  }

  // Each query sees position zero, so its top is a real score from the first page on, and masked weights are zero.
  Softmax softmax = {(float2)LOWEST, (float2)0};
  ROLLED for (uint start = 0; start <= last.position; start += PAGE_POSITIONS) {
    global const uint4* next =
        page_of(step, sources, last.sequence, min(start + PAGE_POSITIONS, last.position), kv_head);
    wait_for_copies(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_page(step, page, true, scratch);
    float4 scores[PAGE_TILES];
    score_page(step, queries, scores, scratch);
    const float4 fades =
        for_sums(weigh_scores(scores, as_int2(last.position - last_column + own + 1 - start), &softmax));
    UNROLLED for (uint i = 0; i < 4 * HEAD_BLOCKS; ++i) sums[i / 4][i % 4] *= of_four(fades, i % 4);

    wait_for_copies(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    page = next;
    if (start + PAGE_POSITIONS <= last.position) stage_page(step, page, false, scratch);
    weigh_page(step, scores, sums, scratch);
  }

  float2 total = softmax.total;
  UNROLLED for (uint mask = 1; mask < 4; mask *= 2) total +=
      (float2)(shuffle_xor(total.x, mask), shuffle_xor(total.y, mask));
  const float4 shares = for_sums(1.0f / total);
  UNROLLED for (uint i = 0; i < 4 * HEAD_BLOCKS; ++i) {
    const uint column = team_column + i % 4 / 2 * 8 + thread_index() % 4 * 2 + i % 2;
    if (i / 4 >= step.head_size / 32) continue;
    emit(out, column, head * (step.head_size / 32) + i / 4, sums[i / 4][i % 4] * of_four(shares, i % 4),
         column <= last_column, &scratch->lanes);
  }
}

#ifndef STAGES_ONLY
// The last columns see the most, so their groups start first.
KERNEL void attend_on_matrix_units(ARENA, SOURCE_PARAMETERS, global const uint4* queries, OUTPUT_PARAMETERS) {
  local TileScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  const uint first_column = (uint)(get_num_groups(1) - 1 - get_group_id(1)) * GROUP_QUERIES;
  attend_tiles_stage(step, sources, queries, sources.columns[0].batch_size, out, get_group_id(0), first_column,
                     &scratch);
}
#endif
