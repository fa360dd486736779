// Chooses a column's experts. The host defines the WEIGHING_ constants, and LARGEST_EXPERTS and LARGEST_USED.
//
// An expert's rank is the number of those that beat it. Ranks are all different whatever the scores, NaN included.
#include "lanes.cl"

// Compile-time constants. Without experts, all are zero.
typedef struct {
  uint experts;
  uint used;
  uint weighing;
  bool scaled;
  bool fans_out;
  bool fans_in;
} Routing;

// A column has `used` of these, best first. Each is a pair: its index among all is column * used + rank.
typedef struct {
  uint expert;
  float weight;
} Choice;

// Pairs of one expert that one work-group multiplies together. They are consecutive in the sorted order.
typedef struct {
  uint expert;
  uint first;
  uint count;
} Run;

typedef struct {
  uint4 keys[(LARGEST_EXPERTS + 3) / 4];
  uint chosen[LARGEST_USED];
} RoutingScratch;

// Fills scratch->chosen.
STAGE void choose_experts(Routing routing, global const float4* all_scores, uint column, local RoutingScratch* scratch,
                          local Lanes* lanes) {
  const uint quads = (routing.experts + 3) / 4;
  for (uint quad = thread_index(); quad < quads; quad += GROUP_SIZE) {
    const float4 s = all_scores[column * ((routing.experts + 31) / 32 * 8) + quad];
    const uint4 keys = (uint4)(key_of(s.x), key_of(s.y), key_of(s.z), key_of(s.w));
    scratch->keys[quad] = select((uint4)0, max(keys, (uint4)1), 4 * quad + (uint4)(0, 1, 2, 3) < routing.experts);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint sharers = GROUP_SIZE >= 4 * routing.experts ? 4 : GROUP_SIZE >= 2 * routing.experts ? 2 : 1;
  ROLLED for (uint done = 0; done < routing.experts * sharers; done += GROUP_SIZE) {
    const uint expert = (done + thread_index()) / sharers;
    if (!joins_lanes(expert < routing.experts)) continue;
    const uint place = min(expert, routing.experts - 1);
    const uint own = ((local const uint*)scratch->keys)[place];
    // Equal keys count if they come earlier: in whole quads by a lower bar, and in the expert's own quad one by one.
    const int4 ties =
        (scratch->keys[place / 4] == own) & ((uint4)(0, 1, 2, 3) < (thread_index() % sharers ? 0 : place % 4));
    int4 beaten = select((int4)0, (int4)1, ties);
    _Pragma("unroll 8") for (uint first = 0; first < quads; first += sharers) {
      const uint quad = first + thread_index() % sharers;
      if (quad < quads) beaten += select((int4)0, (int4)1, scratch->keys[quad] > own - (quad < place / 4));
    }
    const uint rank = (uint)lanes_sum((float)(beaten.x + beaten.y + beaten.z + beaten.w), sharers, lanes);
    if (expert < routing.experts && rank < routing.used && thread_index() % sharers == 0)
      scratch->chosen[rank] = expert;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float score_of(local const RoutingScratch* scratch, uint expert) {
  return value_of(((local const uint*)scratch->keys)[expert]);
}

// After choose_experts(). It reduces over lanes.
INLINE float weight_of_rank(Routing routing, global const float* scales, uint rank, local const RoutingScratch* scratch,
                            local Lanes* lanes) {
  const float scale = routing.scaled ? scales[scratch->chosen[rank]] : 1.0f;
  const float score = score_of(scratch, scratch->chosen[rank]);
  if (routing.weighing == WEIGHING_SIGMOID) return scale / (1.0f + exp(fmin(-score, 80.0f)));
  const bool of_all = routing.weighing == WEIGHING_SOFTMAX_OF_ALL;
  const float top = score_of(scratch, scratch->chosen[0]);
  float total = 0;
  for (uint i = lane_index(); i < (of_all ? routing.experts : routing.used); i += 8) {
    total += exp(score_of(scratch, of_all ? i : scratch->chosen[i]) - top);
  }
  return scale * exp(score - top) / lanes_sum(total, 8, lanes);
}
