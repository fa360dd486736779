// What the prefill skeleton hands to its inner product.
//
// A team is the threads that share STRIPS strips and TEAM_COLUMNS columns. Each has sums of four rows by COLUMNS
// columns for each strip. They go along the strips in turns of four cells.
#include "projection.cl"

#define TEAM_SIZE (8 * LANE_STRIDE)
#define TEAM_COLUMNS (COLUMNS * LANE_STRIDE)
#define TURN_CELLS 4
#define CELL_VECTORS (MATRIX_UNITS ? 4 : 3)  // at most: bfloats, or codes and their header

// The group's columns for one turn: [vector of a cell][column][cell]. The spare vectors spread the banks.
typedef struct {
  uint4 vectors[CELL_VECTORS][GROUP_COLUMNS * TURN_CELLS + 2];
} Staged;

// A thread's way along one strip. It is never in an array or with its layout, or compilers lose the constants.
typedef struct {
  global const uint4* weights;
  PackedCell packed;  // loaded ahead
  float4 sums[COLUMNS];
} Strip;

// Of the one or two strips that a pass takes. In a struct they would be copied, and lost as constants too.
#define LAYOUT_PARAMETERS Layout layout, Layout second_layout, bool both
#define LAYOUT_ARGUMENTS layout, second_layout, both

// Of the group's columns, those that a team works on. Only the first `wanted` count.
typedef struct {
  uint first;
  uint wanted;
} TeamColumns;

// Where the cells of an encoded column start, and the vectors in each.
typedef struct {
  uint at;
  uint width;
} Plane;
