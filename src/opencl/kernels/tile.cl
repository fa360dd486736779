// What decode attention hands to its inner products.
//
// In each tile a thread takes PART_BLOCKS patches of keys and as many of values, from consecutive blocks. The tile's
// positions are cut into SLICES slices, each with a softmax state of its own, so a tile needs no maximum over all of
// them. The slices merge at the end.
#include "heads.cl"
#include "softmax_state.cl"

#define SLICES (TILE_POSITIONS / SLICE_POSITIONS)

typedef struct {
  float4 heads[GROUP_HEADS + 2][LARGEST_HEAD / 4];  // the queries, then the column's own key and value
  float2 softmaxes[GROUP_HEADS][SLICES];            // top and total
  union {
    HeadScratch preparing;
    float4 sums[GROUP_HEADS][SLICES][LARGEST_HEAD / 4];  // at the end
    float4 work[WORK_VECTORS];                           // the inner products' own
  } shared;
  Lanes lanes;
} DecodeScratch;

// Where a thread's first patch lies in a tile.
typedef struct {
  uint position;
  uint quad;
} Place;

// The positions that a column takes from the cache.
typedef struct {
  uint first;
  uint end;
} Span;
