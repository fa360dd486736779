// The decode skeleton: a work-group makes one tile for COLUMNS columns, and reads each weight once.
//
// Each eight threads are a slice, which takes every n-th cell, CELLS_IN_FLIGHT at a time. With a gate, half the
// slices take each matrix. The slices' sums are added in RUNS runs and then across the runs, so the order of
// additions depends on GROUP_SIZE alone.
#include "projection.cl"

#define SLICES (GROUP_SIZE / 8)
#define RUNS (SLICES < 8 ? SLICES : 8)

typedef struct {
  float4 slices[SLICES][8];
  float4 runs[COLUMNS][RUNS][8];
  Lanes lanes;
} MatvecScratch;

INLINE InputCell load_input(Projection step, Layout layout, global const uint4* column, uint cell, bool exists) {
  global const uint4* vectors = column + (input_cells_at(step, layout) + 2 * cell);
  InputCell x = {vectors[0], vectors[1], layout.quantized ? column[cell] : (uint4)0};
  if (!exists) x.header.x = 0;
  if (!exists && !layout.quantized) x.low = x.high = 0;
  return x;
}

INLINE void multiply_slice(Projection step, Layout layout, Operands operands, uint segment_at, uint strip_index,
                           uint first_column, float4* sums) {
  global const uint4* strip = operands.weights + (segment_at + strip_index * layout.strip_size);
  const uint slices = step.gated ? SLICES / 2 : SLICES;
  const uint stride = slices * CELLS_IN_FLIGHT;
  const bool ragged = layout.cells % stride != 0;
  ROLLED for (uint first = thread_index() / 8 % slices; first < layout.cells; first += stride) {
    // Cells past the end are multiplied by zero: a branch would keep their loads from being issued together.
    PackedCell packed[CELLS_IN_FLIGHT];
    UNROLLED for (uint i = 0; i < CELLS_IN_FLIGHT; ++i) {
      const uint index = first + i * slices;
      load_cell(layout, strip, ragged && index >= layout.cells ? first : index, thread_index() % 8, &packed[i]);
    }
    UNROLLED for (uint i = 0; i < CELLS_IN_FLIGHT; ++i) {
      const bool exists = !ragged || i == 0 || first + i * slices < layout.cells;
      Cell cell;
      decode_cell(layout, &packed[i], &cell);
      UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
        global const uint4* column = input_column(step, operands, first_column + c);
        const InputCell x = load_input(step, layout, column, exists ? first + i * slices : first, exists);
        sums[c] = multiply_cell(layout, &cell, x, sums[c]);
      }
    }
  }
}

// Takes this thread's cells, from whichever segment holds them.
INLINE void multiply_tile(Projection step, Operands operands, uint tile, uint first_column, float4* sums) {
  const bool third = step.third.cells != 0 && tile >= operands.segment_tiles.z;
  const bool second = step.gated ? thread_index() >= GROUP_SIZE / 2
                                 : step.second.cells != 0 && tile >= operands.segment_tiles.y && !third;
  const uint at = third ? operands.segment_at.z : second ? operands.segment_at.y : operands.segment_at.x;
  const uint strip = tile - (third ? operands.segment_tiles.z : second ? operands.segment_tiles.y : 0);
  if (third && step.third.format != step.first.format) {
    multiply_slice(step, step.third, operands, at, strip, first_column, sums);
  } else if (second && step.second.format != step.first.format) {
    multiply_slice(step, step.second, operands, at, strip, first_column, sums);
  } else {
    multiply_slice(step, step.first, operands, at, strip, first_column, sums);
  }
}

STAGE void matvec_stage(Projection step, Operands operands, Output out, uint tile, uint first_column,
                        local MatvecScratch* scratch) {
  const uint lane = thread_index() % 8;
  const uint slice = thread_index() / 8;
  const bool finishes = slice < COLUMNS;
  const uint own = slice % COLUMNS;
  if (finishes) {
    const uint quad = (operands.first_tile + tile) * 8 + lane;
    if (out.needs.gains) fetch_ahead(out.gains + quad);
    if (step.biased) fetch_ahead(operands.bias + quad);
    if (step.adds_to_output) fetch_ahead(out.values + ((first_column + own) * out.blocks * 8 + quad));
  }

  float4 sums[COLUMNS];
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) sums[c] = 0;
  multiply_tile(step, operands, tile, first_column, sums);

  float factor = 1;
  if (joins_lanes(finishes)) factor = norm_factor(step, operands, first_column + own, &scratch->lanes);
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
    scratch->slices[slice][lane] = sums[c];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice < RUNS) {
      float4 run = 0;
      UNROLLED for (uint i = 0; i < SLICES / RUNS; ++i) run += scratch->slices[slice * (SLICES / RUNS) + i][lane];
      scratch->runs[c][slice][lane] = run;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  if (joins_lanes(finishes)) {
    float4 first = 0;
    float4 second = 0;
    UNROLLED for (uint i = 0; i < RUNS / 2; ++i) {
      first += scratch->runs[own][i][lane];
      second += scratch->runs[own][RUNS / 2 + i][lane];
    }
    finish_rows(step, operands, out, tile, first_column + own, factor, step.gated ? first : first + second, second,
                finishes, &scratch->lanes);
  }
}

#ifndef STAGES_ONLY
KERNEL void matvec(OPERAND_PARAMETERS, OUTPUT_PARAMETERS) {
  local MatvecScratch scratch;
  const Projection step = PROJECTION;
  const Operands operands = OPERAND_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  // Groups that share weights are neighbours, so that they run together.
  matvec_stage(step, operands, out, get_group_id(1), get_group_id(0) * COLUMNS, &scratch);
}
#endif
