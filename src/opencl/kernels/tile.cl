// What decode attention hands to its inner products.
//
// In each tile a thread takes PART_BLOCKS patches' worth of keys and as much of values. The tile's
// positions are cut into SLICES slices, each with a softmax state of its own, so a tile needs no maximum over all of
// them. The slices merge at the end.
#include "dot4.cl"
#include "heads.cl"
#include "softmax_state.cl"

#define SLICES (TILE_POSITIONS / SLICE_POSITIONS)

typedef struct {
  float4 own[2][LARGEST_HEAD / 4];        // the column's key and value
  float2 softmaxes[GROUP_HEADS][SLICES];  // top and total
  float own_scores[GROUP_HEADS];
  union {
    struct {
      float4 queries[GROUP_HEADS][LARGEST_HEAD / 4];
      HeadScratch heads;
    } start;
    float4 work[WORK_VECTORS];  // the inner products' own
    float4 sums[GROUP_HEADS][SLICES][LARGEST_HEAD / 4];
  } shared;
  Lanes lanes;
} DecodeScratch;

INLINE local float4* query_of(local DecodeScratch* scratch, uint h) { return scratch->shared.start.queries[h]; }

// Where a thread's first patch lies in a tile.
typedef struct {
  uint position;
  uint quad;
} Place;

// Whether a quad, which may lie in a head's padding, is in the cache.
INLINE bool is_cached(Attention step, uint quad) {
  return padded_quads(step) == state_quads(step) || quad < state_quads(step);
}

// The positions that a column takes from the cache.
typedef struct {
  uint first;
  uint end;
} Span;
