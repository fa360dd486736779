// The prefill skeleton: a work-group makes GROUP_TILES tiles for GROUP_COLUMNS columns, from one segment.
//
// A thread holds four rows by COLUMNS columns. Columns pass through local memory, STAGED_CELLS cells at a time.
// Weights go straight to registers, and are decoded once for all the thread's columns. Neighbouring threads take
// different rows of the same columns, so that their reads of local memory are broadcasts.
#include "projection.cl"

#define GROUP_COLUMNS (GROUP_SIZE / 8 / GROUP_TILES * COLUMNS)

typedef struct {
  uint4 cells[GROUP_COLUMNS][2 * STAGED_CELLS];
  uint4 headers[GROUP_COLUMNS][STAGED_CELLS];
  Lanes lanes;
} MatmulScratch;

// Copies `width` vectors of each of the group's columns, from `first` on but not from `end` on.
INLINE void stage_vectors(Projection step, Operands operands, uint first_column, uint first, uint end, uint width,
                          local uint4* staged) {
  UNROLLED for (uint done = 0; done < GROUP_COLUMNS * 2 * STAGED_CELLS; done += GROUP_SIZE) {
    const uint i = done + thread_index();
    if (done + GROUP_SIZE <= GROUP_COLUMNS * width || i < GROUP_COLUMNS * width) {
      staged[i] = input_column(step, operands, first_column + i / width)[min(first + i % width, end - 1)];
    }
  }
}

INLINE void multiply_strip(Projection step, Layout layout, Operands operands, global const uint4* strip,
                           uint first_column, uint own_columns, float4* sums, local MatmulScratch* scratch) {
  const uint lane = thread_index() % 8;
  const uint cells_at = input_cells_at(step, layout);
  PackedCell packed;
  load_cell(layout, strip, 0, lane, &packed);
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) sums[c] = 0;

  ROLLED for (uint first = 0; first < layout.cells; first += STAGED_CELLS) {
    stage_vectors(step, operands, first_column, cells_at + 2 * first, cells_at + 2 * layout.cells, 2 * STAGED_CELLS,
                  scratch->cells[0]);
    if (layout.quantized)
      stage_vectors(step, operands, first_column, first, layout.cells, STAGED_CELLS, scratch->headers[0]);
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (uint i = 0; i < min((uint)STAGED_CELLS, layout.cells - first); ++i) {
      Cell cell;
      decode_cell(layout, &packed, &cell);
      load_cell(layout, strip, min(first + i + 1, layout.cells - 1), lane, &packed);
      UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
        local const uint4* vectors = scratch->cells[own_columns + c] + 2 * i;
        const InputCell x = {vectors[0], vectors[1],
                             layout.quantized ? scratch->headers[own_columns + c][i] : (uint4)0};
        sums[c] = multiply_cell(layout, &cell, x, sums[c]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

STAGE void matmul_stage(Projection step, Operands operands, Output out, uint first_tile, uint first_column,
                        local MatmulScratch* scratch) {
  const uint wanted_tile = first_tile + thread_index() / 8 % GROUP_TILES;
  const uint tile = min(wanted_tile, operands.tiles - 1);
  const uint own_columns = thread_index() / 8 / GROUP_TILES * COLUMNS;

  float4 sums[COLUMNS];
  float4 ups[COLUMNS];
  global const uint4* strip = operands.weights + (operands.segment_at.x + tile * step.first.strip_size);
  multiply_strip(step, step.first, operands, strip, first_column, own_columns, sums, scratch);
  if (step.gated) {
    strip = operands.weights + (operands.segment_at.y + tile * step.second.strip_size);
    multiply_strip(step, step.second, operands, strip, first_column, own_columns, ups, scratch);
  }

  // The sums move up by one each turn. Indexing them in a loop that stays rolled would move them out of registers.
  ROLLED for (uint c = 0; c < COLUMNS; ++c) {
    const uint column = first_column + own_columns + c;
    const float factor = norm_factor(step, operands, column, &scratch->lanes);
    finish_rows(step, operands, out, tile, column, factor, sums[0], step.gated ? ups[0] : (float4)0,
                tile == wanted_tile, &scratch->lanes);
    UNROLLED for (uint i = 1; i < COLUMNS; ++i) {
      sums[i - 1] = sums[i];
      if (step.gated) ups[i - 1] = ups[i];
    }
  }
}

#ifndef STAGES_ONLY
KERNEL void matmul(OPERAND_PARAMETERS, OUTPUT_PARAMETERS) {
  local MatmulScratch scratch;
  const Projection step = PROJECTION;
  const Operands operands = OPERAND_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  matmul_stage(step, operands, out, get_group_id(1) * GROUP_TILES, get_group_id(0) * GROUP_COLUMNS, &scratch);
}
#endif
