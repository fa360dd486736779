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
  load_cell(IMAGE layout, strip->weights, cell_index(0, 0), lane_index(), &strip->packed);
}

// `strip` holds the turn's first cell, and is left with the next turn's.
INLINE void multiply_turn(IMAGE_PARAMETERS LAYOUT_PARAMETERS, uint first_cell, local const Staged* staged,
                          TeamColumns own, Strip* strip, Strip* unused) {
  if (own.wanted == 0) return;
  ROLLED for (uint i = 0; i < min((uint)TURN_CELLS, layout.cells - first_cell); ++i) {
    Cell cell;
    decode_cell(layout, &strip->packed, &cell);
    load_cell(IMAGE layout, strip->weights, cell_index(min(first_cell + i + 1, layout.cells - 1), 0), lane_index(),
              &strip->packed);
    UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
      const uint at = (own.first + c) * TURN_CELLS + i;
      const InputCell x = {staged->vectors[0][at], staged->vectors[1][at],
                           layout.quantized ? staged->vectors[CELL_VECTORS - 1][at] : (uint4)0};
      strip->sums[c] = multiply_cell(layout, &cell, x, strip->sums[c]);
    }
  }
}
