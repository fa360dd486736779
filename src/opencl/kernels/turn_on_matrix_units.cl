// A turn on matrix units. Quantized weights are scaled into bf16, so no format costs anything for each column.
//
// The order of a sum's terms is free, so thread 4g + t takes all of the turn's cell t as lane g. Cells are then
// loaded and decoded just as for dot products, and never pass between threads.
#include "turn.cl"

#define PAIRS_STRIPS true
#define SKIPPED_TOGETHER 4  // of a thread's columns, where a run is short

#define BFLOAT_128 0x4300u  // whose seven low bits count ones
#define BFLOAT_MINUS_128 0xC300u
#define BFLOAT_ONE 0x3F80u
#define BFLOAT_MINUS_ZERO 0x8000u

INLINE Plane input_plane(Projection step, Layout layout) {
  const Plane bfloats = {bfloats_at(step.encoding, input_blocks(step)), 4};
  const Plane floats = {floats_at(step.encoding, input_blocks(step)), 2};
  return layout.quantized ? bfloats : floats;
}

INLINE uint team_column(uint c) { return sums_column(c); }

INLINE void load_turn(Layout layout, uint first_cell, Strip* strip) {
  load_cell(layout, strip->weights, cell_index(min(first_cell + thread_index() % 4, layout.cells - 1), 0), lane_index(),
            &strip->packed);
}

INLINE void load_first_cell(Layout layout, Strip* strip) { load_turn(layout, 0, strip); }

// Decodes this turn's cell, and starts to load the next. A cell past the strip's end is zero.
INLINE void take_cell(Layout layout, uint first_cell, Strip* strip, Cell* cell) {
  decode_cell(layout, &strip->packed, cell);
  load_turn(layout, first_cell + TURN_CELLS, strip);
  if (layout.cells % TURN_CELLS != 0 && first_cell + thread_index() % 4 >= layout.cells) {
    cell->scales[0] = cell->scales[1] = cell->offsets[0] = cell->offsets[1] = 0;
  }
}

// The code that counts as zero. With offsets it is the middle one, or rounding would weigh on two large terms.
INLINE uint middle_code(Layout layout) {
  return has_offsets(layout) ? 1u << (layout.low_words + layout.high_words - 1) : layout.zero_point;
}

// Bytes 0 and 2 of `codes`, as two bf16 weights.
INLINE uint scale_codes(Layout layout, uint codes, uint scale, uint offset) {
  const uint raised = mask_and_set(codes, BOTH_HALVES(0x7Fu), BOTH_HALVES(BFLOAT_128));
  // A sign bit turns minus 128 into minus 256.
  const uint lowering = layout.signed_codes ? mask_and_set(codes, BOTH_HALVES(0x80u), BOTH_HALVES(BFLOAT_MINUS_128))
                                            : BOTH_HALVES(BFLOAT_MINUS_128 + middle_code(layout));
  return fma_bfloats(fma_bfloats(raised, BOTH_HALVES(BFLOAT_ONE), lowering), scale, offset);
}

// The terms of four rows that meet one vector of the input, which is two steps of the matrix units.
typedef struct {
  uint2 steps[2][4];
} RowTerms;

INLINE void make_terms(Layout layout, const Cell* cell, uint vector, RowTerms* terms) {
  UNROLLED for (uint i = 0; i < 8; ++i) {
    const uint row = i % 4;
    const uint q = 2 * vector + i / 4;
    if (layout.quantized) {
      const float scale = of_four(cell->scales[q / 4], row);
      const float offset = fma(scale, (float)middle_code(layout), of_four(cell->offsets[q / 4], row));
      const uint scales = narrow_to_bfloats(scale, scale);
      const uint offsets = has_offsets(layout) ? narrow_to_bfloats(offset, offset) : BOTH_HALVES(BFLOAT_MINUS_ZERO);
      const uint codes = cell->words[row][q];
      terms->steps[i / 4][row] =
          (uint2)(scale_codes(layout, codes, scales, offsets), scale_codes(layout, codes >> 8, scales, offsets));
    } else {
      terms->steps[i / 4][row] = (uint2)(cell->words[row][2 * q % 8], cell->words[row][2 * q % 8 + 1]);
    }
  }
}

INLINE void multiply_vector(LAYOUT_PARAMETERS, const Cell* first_cell, const Cell* second_cell, uint vector,
                            local const Staged* staged, TeamColumns own, Strip* first, Strip* second) {
  const Terms kind = layout.quantized ? TERMS_BFLOAT : TERMS_FLOAT;
  RowTerms a, b;
  make_terms(layout, first_cell, vector, &a);
  if (both) make_terms(second_layout, second_cell, vector, &b);
  UNROLLED for (uint c = 0; c < COLUMNS; c += 2) {
    if (c >= SKIPPED_TOGETHER && c / SKIPPED_TOGETHER * SKIPPED_TOGETHER * 4 >= own.wanted) continue;
    const uint4 x = staged->vectors[vector][(own.first + 4 * c) * TURN_CELLS + thread_index() % TEAM_SIZE];
    multiply_four_rows(kind, a.steps[0], x.xy, first->sums + c, first->sums + c + 1);
    if (both) multiply_four_rows(kind, b.steps[0], x.xy, second->sums + c, second->sums + c + 1);
    multiply_four_rows(kind, a.steps[1], x.zw, first->sums + c, first->sums + c + 1);
    if (both) multiply_four_rows(kind, b.steps[1], x.zw, second->sums + c, second->sums + c + 1);
  }
}

// The vectors are written out, because compilers find their loop too large to unroll.
INLINE void multiply_turn(LAYOUT_PARAMETERS, uint first_cell, local const Staged* staged, TeamColumns own, Strip* first,
                          Strip* second) {
  Cell a, b;
  take_cell(layout, first_cell, first, &a);
  if (both) take_cell(second_layout, first_cell, second, &b);
  multiply_vector(LAYOUT_ARGUMENTS, &a, &b, 0, staged, own, first, second);
  multiply_vector(LAYOUT_ARGUMENTS, &a, &b, 1, staged, own, first, second);
  if (!layout.quantized) return;
  multiply_vector(LAYOUT_ARGUMENTS, &a, &b, 2, staged, own, first, second);
  multiply_vector(LAYOUT_ARGUMENTS, &a, &b, 3, staged, own, first, second);
}
