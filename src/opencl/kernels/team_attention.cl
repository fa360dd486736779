// Attention on matrix units, for both roles: a team takes QUERY_SETS sets of eight queries through a run of 32
// positions, for PART_BLOCKS blocks of the head. PARTS adjacent teams share a head, and add up their scores.
//
// Thread 4g + t reads the patch of keys with positions 4g on and values 8t on, and that of values with positions 8t on
// and values 4g on. Scores are queries by keys, which leaves it with query g's for positions 8t on. As weights they are
// then the right operand, and the values the left one, which leaves it quad g of queries 2t and 2t + 1.
#include "attention.cl"

#define HALF_1024 0x6400u  // whose low bits count ones
#define HALF_MINUS_1024 0xE400u
#define HALF_ONE 0x3C00u
#define HALF_MINUS_ZERO 0x8000u

typedef struct {
  uint4 queries[PART_BLOCKS][QUERY_SETS];
  float4 scores[4];  // of positions 8t + i and 8t + 4 + i, for one set and then for the other
  float top[QUERY_SETS];
  float total[QUERY_SETS];  // of this thread's weights only
  float4 sums[PART_BLOCKS][2 * QUERY_SETS];
} Team;

INLINE uint team_row(void) { return thread_index() / 4 % 8; }
INLINE uint first_block_of_part(void) { return thread_index() / 32 % PARTS * PART_BLOCKS; }

// Of this thread's patch, within a run and a block.
INLINE uint patch_position(bool of_keys) { return of_keys ? 4 * team_row() : 8 * (thread_index() % 4); }
INLINE uint patch_quad(bool of_keys) { return of_keys ? 2 * (thread_index() % 4) : team_row(); }

// The two quads of a query that meet this thread's keys.
INLINE uint4 query_terms(float4 first, float4 second) {
  return (uint4)(narrow_to_halves((float2)(first.x, second.x)), narrow_to_halves((float2)(first.y, second.y)),
                 narrow_to_halves((float2)(first.z, second.z)), narrow_to_halves((float2)(first.w, second.w)));
}

// Value i of both quads of a row, as two f16.
INLINE uint patch_terms(Side side, const Patch* patch, uint row, uint i) {
  const uint word = patch->words[word_of(side, row, i)];
  if (side.bits == 16) return word;
  const uint raised =
      mask_and_set(word >> i * side.bits % 16, BOTH_HALVES((1u << side.bits) - 1), BOTH_HALVES(HALF_1024));
  const uint steps = fma_halves(raised, BOTH_HALVES(HALF_ONE), BOTH_HALVES(HALF_MINUS_1024 + (1u << side.bits - 1)));
  return fma_halves(steps, row_scales(side, patch, row), BOTH_HALVES(HALF_MINUS_ZERO));
}

INLINE void start_team(Team* team) {
  UNROLLED for (uint set = 0; set < QUERY_SETS; ++set) {
    team->top[set] = NO_TOP;
    team->total[set] = 0;
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) team->sums[b][2 * set] = team->sums[b][2 * set + 1] = 0;
  }
}

// Block zero starts the run's scores.
INLINE void score_block(Attention step, uint b, const Patch* keys, Team* team) {
  const Side side = side_of(step, true);
  const uint4 upper = team->queries[b][0];
  const uint4 lower = QUERY_SETS == 2 ? team->queries[b][QUERY_SETS - 1] : (uint4)0;
  UNROLLED for (uint i = 0; i < 8; ++i) {
    const uint row = i % 4;
    const uint2 terms = (uint2)(patch_terms(side, keys, row, i / 4 * 2), patch_terms(side, keys, row, i / 4 * 2 + 1));
    team->scores[row] = multiply_tiles(TERMS_HALF, i < 4 ? upper.xy : upper.zw, i < 4 ? lower.xy : lower.zw, terms,
                                       b == 0 && i < 4 ? (float4)0 : team->scores[row]);
  }
}

// A query's scores for this thread's first or second four positions.
INLINE float4 score_quad(const Team* team, uint index) {
  return (float4)(of_four(team->scores[0], index), of_four(team->scores[1], index), of_four(team->scores[2], index),
                  of_four(team->scores[3], index));
}

// From a value for query g to those for queries 2t and 2t + 1.
INLINE float2 for_sums(float value) {
  const uint even = thread_index() % 4 * 8;
  return (float2)(read_from_team(value, even), read_from_team(value, even + 4));
}

INLINE float sum_of_query(float value) {
  value += shuffle_xor(value, 1);
  return value + shuffle_xor(value, 2);
}

// Runs take the halves of `exchange`, of 4 * QUERY_SETS * GROUP_SIZE vectors, in turn, so that one barrier is enough.
STAGE void gather_scores(const Team* team, uint turn, local float4* exchange, float4* scores) {
  UNROLLED for (uint i = 0; i < 2 * QUERY_SETS; ++i) scores[i] = score_quad(team, i);
  if (PARTS == 1) return;
  exchange += turn % 2 * 2 * QUERY_SETS * GROUP_SIZE;
  UNROLLED for (uint i = 0; i < 2 * QUERY_SETS; ++i) exchange[i * GROUP_SIZE + thread_index()] = scores[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange += thread_index() - thread_index() / 32 % PARTS * 32;
  UNROLLED for (uint i = 0; i < 2 * QUERY_SETS; ++i) {
    scores[i] = exchange[i * GROUP_SIZE];
    UNROLLED for (uint part = 1; part < PARTS; ++part) scores[i] += exchange[i * GROUP_SIZE + 32 * part];
  }
}

// Turns one set's two quads of scores into weights. The query sees the positions from `first` up to `end`.
INLINE uint4 weigh_scores(Attention step, uint set, float4* scores, uint run_start, uint first, uint end, Team* team) {
  UNROLLED for (uint i = 0; i < 2; ++i) scores[i] = cap_scores(step, scores[i]);
  if (run_start < first || run_start + RUN_POSITIONS > end) {
    UNROLLED for (uint i = 0; i < 2; ++i) {
      scores[i] = mask_scores(scores[i], run_start + patch_position(false) + 4 * i + (uint4)(0, 1, 2, 3), (uint4)first,
                              (uint4)end);
    }
  }
  float top = max4(fmax(scores[0], scores[1]));
  if (joins_lanes(top > team->top[set])) {
    top = fmax(top, shuffle_xor(top, 1));
    top = fmax(fmax(top, shuffle_xor(top, 2)), team->top[set]);
    const float fade = power_of_two(team->top[set] - top);
    const float2 fades = for_sums(fade);
    team->top[set] = top;
    team->total[set] *= fade;
    UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) {
      team->sums[b][2 * set] *= fades.x;
      team->sums[b][2 * set + 1] *= fades.y;
    }
  }
  const float4 low = power_of_two(scores[0] - team->top[set]);
  const float4 high = power_of_two(scores[1] - team->top[set]);
  team->total[set] += sum4(low + high);
  return (uint4)(pack_halves(low.xy), pack_halves(low.zw), pack_halves(high.xy), pack_halves(high.zw));
}

INLINE void weigh_block(Attention step, uint b, const Patch* values, const uint4* weights, Team* team) {
  const Side side = side_of(step, false);
  UNROLLED for (uint row = 0; row < 4; row += 2) {
    uint2 terms[4];
    UNROLLED for (uint i = 0; i < 4; ++i) terms[i] =
        (uint2)(patch_terms(side, values, row, i), patch_terms(side, values, row + 1, i));
    UNROLLED for (uint set = 0; set < QUERY_SETS; ++set) {
      multiply_four_rows(TERMS_HALF, terms, row == 0 ? weights[set].xy : weights[set].zw, &team->sums[b][2 * set],
                         &team->sums[b][2 * set + 1]);
    }
  }
}
