// A turn by int8 dot products, or plain ones for float weights. A thread decodes each cell once for all its columns.
// Neighbouring threads take different rows of the same columns, so that their reads of local memory are broadcasts.
#include "turn.cl"

#define PAIRS_STRIPS false

INLINE Plane input_plane(Projection step, Layout layout) {
  const Plane plane = {input_cells_at(step, layout), 2};
  return plane;
}

// Of the team's columns, the one that this thread's sums `c` belong to.
INLINE uint team_column(uint c) { return c; }

INLINE void load_first_cell(IMAGE_PARAMETERS Layout layout, Strip* strip) {
  if (LOADS_AHEAD) load_cell(IMAGE layout, strip->weights, cell_index(0, 0), lane_index(), &strip->packed);
}

// With LOADS_AHEAD, `strip` holds the turn's first cell, and is left with the next turn's.
INLINE void multiply_turn(IMAGE_PARAMETERS LAYOUT_PARAMETERS, uint first_cell, local const Staged* staged,
                          TeamColumns own, Strip* strip, Strip* unused) {
  if (own.wanted == 0) return;
  ROLLED for (uint i = 0; i < min((uint)TURN_CELLS, layout.cells - first_cell); ++i) {
    if (!LOADS_AHEAD)
      load_cell(IMAGE layout, strip->weights, cell_index(first_cell + i, 0), lane_index(), &strip->packed);
    Cell cell;
    decode_cell(layout, &strip->packed, &cell);
    const uint next = min(first_cell + i + 1, layout.cells - 1);
    if (LOADS_AHEAD) load_cell(IMAGE layout, strip->weights, cell_index(next, 0), lane_index(), &strip->packed);
    // The rest of each address is constant, or some compilers keep them all in registers.
    local const uint4* inputs = (local const uint4*)staged + (own.first * TURN_CELLS + i);
    const uint plane = sizeof staged->vectors[0] / sizeof(uint4);
    UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
      const uint at = c * TURN_CELLS;
      const InputCell x = {inputs[at], inputs[plane + at],
                           layout.quantized ? inputs[(CELL_VECTORS - 1) * plane + at] : (uint4)0};
      strip->sums[c] = multiply_cell(layout, &cell, x, strip->sums[c]);
    }
  }
}
