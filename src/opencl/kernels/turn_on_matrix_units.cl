// A turn on matrix units. Quantized weights are scaled into bf16, so no format costs anything for each column.
//
// The order of a sum's terms is free, so thread 4g + t takes all of the turn's cell t as lane g. Cells are then
// loaded and decoded just as for dot products, and never pass between threads.
#include "turn.cl"

#define PAIRS_STRIPS true
#ifndef XAHEAD
#define XAHEAD 1
#endif
#ifndef XGRAIN
#define XGRAIN 4
#endif

#define BOTH_HALVES(bits) ((bits)*0x10001u)
#define BFLOAT_128 0x4300u  // whose seven low bits count ones
#define BFLOAT_MINUS_128 0xC300u
#define BFLOAT_ONE 0x3F80u
#define BFLOAT_MINUS_ZERO 0x8000u

INLINE Plane input_plane(Projection step, Layout layout) {
  const Plane bfloats = {bfloats_at(step.encoding, input_blocks(step)), 4};
  const Plane floats = {floats_at(step.encoding, input_blocks(step)), 2};
  return layout.quantized ? bfloats : floats;
}

// Of the team's columns, the one that this thread's sums `c` belong to.
INLINE uint team_column(uint c) { return c / 2 * 8 + thread_index() % 4 * 2 + c % 2; }

INLINE void load_turn(Strip strip, uint first_cell, PackedCell* packed) {
  load_cell(strip.layout, strip.weights, min(first_cell + thread_index() % 4, strip.layout.cells - 1), lane_index(),
            packed);
}

INLINE void load_first_cell(Strip strip, PackedCell* packed) {
  if (XAHEAD) load_turn(strip, 0, packed);
}

// The code that counts as zero. With offsets it is the middle one, or rounding would weigh on two large terms.
INLINE uint middle_code(Layout layout) {
  return has_offsets(layout) ? 1u << (layout.low_words + layout.high_words - 1) : layout.zero_point;
}

// Bytes 0 and 2 of `codes`, as two bf16 weights.
INLINE uint scale_codes(Layout layout, uint codes, uint scale, uint offset) {
  const uint raised = mask_and_set(codes, BOTH_HALVES(0x7Fu), BOTH_HALVES(BFLOAT_128));
  // A sign bit turns minus 128 into minus 256.
  const uint lowering = has_signed_codes(layout)
                            ? mask_and_set(codes, BOTH_HALVES(0x80u), BOTH_HALVES(BFLOAT_MINUS_128))
                            : BOTH_HALVES(BFLOAT_MINUS_128 + middle_code(layout));
  return fma_bfloats(fma_bfloats(raised, BOTH_HALVES(BFLOAT_ONE), lowering), scale, offset);
}

// One row's two words for step `q` of the matrix units. A cell past the strip's end is zero.
INLINE uint2 row_terms(Layout layout, const Cell* cell, uint row, uint q, bool exists) {
  if (!layout.quantized) return (uint2)(cell->words[row][2 * q], cell->words[row][2 * q + 1]);
  const float scale = exists ? of_four(cell->scales[q / 4], row) : 0.0f;
  const float offset = exists ? fma(scale, (float)middle_code(layout), of_four(cell->offsets[q / 4], row)) : 0.0f;
  const uint scales = narrow_to_bfloats(scale, scale);
  const uint offsets = has_offsets(layout) ? narrow_to_bfloats(offset, offset) : BOTH_HALVES(BFLOAT_MINUS_ZERO);
  const uint codes = cell->words[row][q];
  return (uint2)(scale_codes(layout, codes, scales, offsets), scale_codes(layout, codes >> 8, scales, offsets));
}

// `packed` holds this turn's cell of each of `count` strips, and is left with the next turn's.
INLINE void multiply_turn(const Strip* strips, uint count, uint first_cell, local const Staged* staged, TeamColumns own,
                          PackedCell* packed, Sums* sums) {
  const Layout first = strips->layout;
  const Terms terms = first.quantized ? TERMS_BFLOAT : TERMS_FLOAT;
  const bool exists = first.cells % TURN_CELLS == 0 || first_cell + thread_index() % 4 < first.cells;
  Cell cells[STRIPS];
  UNROLLED for (uint s = 0; s < STRIPS; ++s) {
    if (s >= count) continue;
    if (!XAHEAD) load_turn(strips[s], first_cell, &packed[s]);
    decode_cell(strips[s].layout, &packed[s], &cells[s]);
    if (XAHEAD) load_turn(strips[s], first_cell + TURN_CELLS, &packed[s]);
#if XDIST
    fetch_cell_ahead(strips[s].layout, strips[s].weights,
                     min(first_cell + XDIST * TURN_CELLS + thread_index() % 4, first.cells - 1), lane_index());
#endif
  }

  UNROLLED for (uint v = 0; v < CELL_VECTORS; ++v) {
    if (v >= 2 && !first.quantized) continue;
    uint2 rows[STRIPS][2][4];
    UNROLLED for (uint i = 0; i < 8 * STRIPS; ++i) {
      const uint s = i / 8;
      if (s < count)
        rows[s][i / 4 % 2][i % 4] = row_terms(strips[s].layout, &cells[s], i % 4, 2 * v + i / 4 % 2, exists);
    }
    UNROLLED for (uint c = 0; c < COLUMNS; c += 2) {
      if (c / XGRAIN * XGRAIN * 4 >= own.wanted) break;
      const uint4 x = staged->vectors[v][(own.first + 4 * c) * TURN_CELLS + thread_index() % TEAM_SIZE];
      UNROLLED for (uint i = 0; i < 2 * STRIPS; ++i) {
        const uint s = i % STRIPS;
        const uint h = i / STRIPS;
        if (s < count)
          multiply_four_rows(terms, rows[s][h], h ? x.zw : x.xy, &sums[s].columns[c], &sums[s].columns[c + 1]);
      }
    }
  }
}
