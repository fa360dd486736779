// A tile of decode attention on matrix units. A team takes all the group's queries, and a slice is a run.
#include "team_attention.cl"
#include "tile.cl"

#define SIDE_PATCHES PART_BLOCKS

typedef Team Walk;

INLINE uint slice_index(void) { return thread_index() / 32 / PARTS; }

INLINE Place thread_place(bool of_keys) {
  const Place place = {slice_index() * RUN_POSITIONS + patch_position(of_keys),
                       8 * first_block_of_part() + patch_quad(of_keys)};
  return place;
}

INLINE void load_patches(Attention step, bool of_keys, global const uint4* side, uint position, Patch* patches) {
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) {
    const uint quad = thread_place(of_keys).quad + 8 * b;
    if (is_cached(step, quad)) load_patch(side_of(step, of_keys), true, side, position, quad, patches + b);
  }
}

STAGE void start_walk(Attention step, Walk* team, local DecodeScratch* scratch) {
  start_team(team);
  local const float4* query = query_of(scratch, min(team_row(), QUERIES - 1u)) + thread_place(true).quad;
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) team->queries[b][0] = query_terms(query[8 * b], query[8 * b + 1]);
  if (PARTS > 1) barrier(CLK_LOCAL_MEM_FENCE);  // the scores will take the queries' place
}

INLINE void score_tile(Attention step, const Patch* keys, Walk* team, local DecodeScratch* scratch) {
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) score_block(step, b, keys + b, team);
}

STAGE void weigh_tile(Attention step, uint start, Span span, uint turn, const Patch* values, Walk* team,
                      local DecodeScratch* scratch) {
  float4 scores[2];
  gather_scores(team, turn, scratch->shared, scores);
  const uint4 weights = weigh_scores(step, 0, scores, start + slice_index() * RUN_POSITIONS, span.first,
                                     end_of_query(span, team_row()), team);
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) weigh_block(step, b, values + b, &weights, team);
}

INLINE void end_walk(Attention step, const Walk* team, local DecodeScratch* scratch) {
  const float2 softmax = (float2)(team->top[0], sum_of_query(team->total[0]));
  if (team_row() < QUERIES && thread_index() % 4 == 0 && first_block_of_part() == 0)
    scratch->softmaxes[team_row()][slice_index()] = softmax;
  UNROLLED for (uint i = 0; i < 2 * PART_BLOCKS; ++i) {
    const uint h = sums_column(i % 2);
    if (h < QUERIES)
      sums_of(scratch, h, slice_index())[thread_place(false).quad + i / 2 * 8] = team->sums[i / 2][i % 2];
  }
}
