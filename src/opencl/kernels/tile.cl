// What decode attention hands to its inner products.
//
// In each tile a thread takes PART_BLOCKS patches' worth of keys and as much of values. The tile's
// positions are cut into SLICES slices, each with a softmax state of its own, so a tile needs no maximum over all of
// them. The slices merge at the end.
#include "dot4.cl"
#include "heads.cl"
#include "softmax_state.cl"

#define QUERIES (GROUP_COLUMNS * GROUP_HEADS)
#define SLICES (TILE_POSITIONS / SLICE_POSITIONS)

typedef struct {
  float4 own[GROUP_COLUMNS][2][LARGEST_HEAD / 4];  // each column's key and value
  float2 softmaxes[QUERIES][SLICES];               // top and total
  float own_scores[QUERIES];
  // First the queries and a HeadScratch, then the inner products' own work, and at the end the slices' sums.
  float4 shared[SHARED_VECTORS];
  Lanes lanes;
} DecodeScratch;

INLINE local float4* query_of(local DecodeScratch* scratch, uint h) { return scratch->shared + h * (LARGEST_HEAD / 4); }
INLINE local HeadScratch* head_scratch(local DecodeScratch* scratch) {
  return (local HeadScratch*)query_of(scratch, QUERIES);
}
INLINE local float4* sums_of(local DecodeScratch* scratch, uint h, uint slice) {
  return scratch->shared + (h * SLICES + slice) * (LARGEST_HEAD / 4);
}

// Where a thread's first patch lies in a tile.
typedef struct {
  uint position;
  uint quad;
} Place;

// Whether a quad, which may lie in a head's padding, is in the cache.
INLINE bool is_cached(Attention step, uint quad) {
  return padded_quads(step) == state_quads(step) || quad < state_quads(step);
}

// The positions that a group takes from the cache.
typedef struct {
  uint first;
  uint end;
  uint earliest_end;  // that of its first column
} Span;

// The column of a query, within the group.
INLINE uint member_of(uint h) { return GROUP_COLUMNS == 1 ? 0 : h / GROUP_HEADS; }

INLINE uint end_of_query(Span span, uint h) {
  return GROUP_COLUMNS == 1 ? span.end : min(span.earliest_end + member_of(h), span.end);
}
