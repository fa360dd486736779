// The decode skeleton: a work-group makes one tile for COLUMNS columns, and reads each weight once.
//
// Each eight threads are a slice, which takes every n-th cell, CELLS_IN_FLIGHT at a time. With a gate, half the
// slices take each matrix. The slices' sums are added in RUNS runs and then across the runs, so the order of
// additions depends on GROUP_SIZE alone.
//
// A matrix with few tiles, whose result is not encoded, can share each tile's rows among ROW_PARTS groups. Their
// slices are then narrower, and more.
//
// With experts a group takes one column. Fanning out, it makes the choice itself, which is quicker than a launch, and
// takes the expert of one rank. Fanning in, it takes the chosen experts' strips as one long strip.
#include "projection.cl"

#define SLICES (GROUP_SIZE / 8)
#define PART_LANES (8 / ROW_PARTS)
#define RUNS (SLICES < 8 ? SLICES : 8)

typedef struct {
  float4 slices[SLICES][8];
  float4 runs[COLUMNS][RUNS][8];
  RoutingScratch routing;
  Lanes lanes;
} MatvecScratch;

INLINE InputCell load_input(Projection step, Layout layout, global const uint4* column, uint cell, bool exists) {
  global const uint4* vectors = column + (input_cells_at(step, layout) + 2 * cell);
  InputCell x = {vectors[0], vectors[1], layout.quantized ? column[cell] : (uint4)0};
  if (!exists) x.header.x = 0;
  if (!exists && !layout.quantized) x.low = x.high = 0;
  return x;
}

// Which weights a group reads, and for which columns.
typedef struct {
  uint tile;
  uint row_part;
  uint first_column;
  uint expert;                   // when fanning out
  global const Choice* choices;  // of the column, when fanning in
} Task;

INLINE void multiply_slice(Projection step, Layout layout, Operands operands, uint segment_at, uint strip_index,
                           Task task, float4* sums) {
  const uint cells = layout.cells * (step.routing.fans_in ? step.routing.used : 1);
  const uint slices = GROUP_SIZE / PART_LANES / (step.gated ? 2 : 1);
  const uint lane = task.row_part * PART_LANES + thread_index() % PART_LANES;
  const uint stride = slices * CELLS_IN_FLIGHT;
  const bool ragged = cells % stride != 0;
  ROLLED for (uint first = thread_index() / PART_LANES % slices; first < cells; first += stride) {
    // Cells past the end are multiplied by zero: a branch would keep their loads from being issued together.
    PackedCell packed[CELLS_IN_FLIGHT];
    UNROLLED for (uint i = 0; i < CELLS_IN_FLIGHT; ++i) {
      const uint index = ragged && first + i * slices >= cells ? first : first + i * slices;
      const uint expert = step.routing.fans_in ? task.choices[index / layout.cells].expert : task.expert;
      load_cell(layout, strip_of(layout, operands, segment_at, expert, strip_index),
                step.routing.fans_in ? index % layout.cells : index, lane, &packed[i]);
    }
    UNROLLED for (uint i = 0; i < CELLS_IN_FLIGHT; ++i) {
      const bool exists = !ragged || i == 0 || first + i * slices < cells;
      Cell cell;
      decode_cell(layout, &packed[i], &cell);
      UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
        global const uint4* column = input_column(step, operands, task.first_column + c);
        const InputCell x = load_input(step, layout, column, exists ? first + i * slices : first, exists);
        sums[c] = multiply_cell(layout, &cell, x, sums[c]);
      }
    }
  }
}

// Takes this thread's cells, from whichever segment holds them.
INLINE void multiply_tile(Projection step, Operands operands, Task task, float4* sums) {
  const uint tile = task.tile;
  const bool third = step.third.cells != 0 && tile >= operands.segment_tiles.z;
  const bool second = step.gated ? thread_index() >= GROUP_SIZE / 2
                                 : step.second.cells != 0 && tile >= operands.segment_tiles.y && !third;
  const uint at = third ? operands.segment_at.z : second ? operands.segment_at.y : operands.segment_at.x;
  const uint strip = tile - (third ? operands.segment_tiles.z : second ? operands.segment_tiles.y : 0);
  if (third && step.third.format != step.first.format) {
    multiply_slice(step, step.third, operands, at, strip, task, sums);
  } else if (second && step.second.format != step.first.format) {
    multiply_slice(step, step.second, operands, at, strip, task, sums);
  } else {
    multiply_slice(step, step.first, operands, at, strip, task, sums);
  }
}

// Fanning in, the chosen experts' biases, weighted.
INLINE Biases task_biases(Projection step, Operands operands, Output out, Task task) {
  if (!step.routing.fans_in) return biases_of(step, operands, out, task.expert, task.tile);
  Biases sum = {(float4)0, (float4)0};
  UNROLLED for (uint rank = 0; rank < LARGEST_USED; ++rank) {
    if (!step.biased || rank >= step.routing.used) continue;
    const Choice choice = task.choices[rank];
    sum.first = fma(biases_of(step, operands, out, choice.expert, task.tile).first, (float4)choice.weight, sum.first);
  }
  return sum;
}

// `scores`, `scales` and `choices` count only with experts. `share` is the rank when fanning out, and otherwise the row
// part.
STAGE void matvec_stage(Projection step, Operands operands, global const float4* scores, global const float* scales,
                        global Choice* choices, Output out, uint tile, uint first_column, uint share,
                        local MatvecScratch* scratch) {
  const uint lane = lane_index();
  const uint slice = cluster_index();
  const bool finishes = slice < COLUMNS;
  const uint rank = step.routing.fans_out ? share : 0;
  const uint own = slice % COLUMNS;
  const uint block = output_block(step, operands, out, rank, tile);
  if (finishes) {
    const uint quad = block * 8 + lane;
    if (out.needs.gains) fetch_ahead(out.gains + quad);
    if (step.biased && !step.routing.experts) fetch_ahead(operands.bias + quad);
    if (step.combine != COMBINE_CONCATENATE && !step.gated)
      fetch_ahead(operands.second + ((first_column + own) * operands.second_quads + quad));
    if (step.adds_to_output) fetch_ahead(out.values + ((first_column + own) * out.blocks * 8 + quad));
  }

  Task task = {tile, share % ROW_PARTS, first_column, 0, choices + first_column * step.routing.used};
  if (step.routing.fans_out) {
    choose_experts(step.routing, scores, first_column, &scratch->routing, &scratch->lanes);
    task.expert = scratch->routing.chosen[rank];
  }

  float4 sums[COLUMNS];
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) sums[c] = 0;
  multiply_tile(step, operands, task, sums);

  Factors factors = {1, 1};
  Biases biases = {(float4)0, (float4)0};
  if (joins_lanes(finishes)) {
    biases = task_biases(step, operands, out, task);
    factors.norm = norm_factor(step, operands, first_column + own, &scratch->lanes);
    if (step.routing.fans_out)
      factors.weight = weight_of_rank(step.routing, scales, rank, &scratch->routing, &scratch->lanes);
    const Choice choice = {task.expert, factors.weight};
    if (step.routing.fans_out && tile == 0 && thread_index() == 0)
      choices[first_column * step.routing.used + rank] = choice;
  }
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
    UNROLLED for (uint i = 0; i < RUNS / 2 * ROW_PARTS; ++i) {
      const uint place = i % ROW_PARTS * PART_LANES + lane % PART_LANES;
      first += scratch->runs[own][i / ROW_PARTS][place];
      second += scratch->runs[own][RUNS / 2 + i / ROW_PARTS][place];
    }
    const bool active = finishes && lane / PART_LANES == task.row_part;
    float4 values = step.gated ? first : first + second;
    if (active) values = finish_rows(step, operands, out, first_column + own, block, factors, biases, values, second);
    emit(out, first_column + own, block, values, active, &scratch->lanes);
  }
}

#ifndef STAGES_ONLY
KERNEL void matvec(ARENA, OPERAND_PARAMETERS, uint4 routed, OUTPUT_PARAMETERS) {
  local MatvecScratch scratch;
  const Projection step = PROJECTION;
  const Operands operands = OPERAND_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  // Groups that share weights are neighbours, so that they run together.
  matvec_stage(step, operands, IN_ARENA(float4, routed.x), IN_ARENA(float, routed.z), IN_ARENA(Choice, routed.y), out,
               get_group_id(1), get_group_id(0) * COLUMNS, get_group_id(2), &scratch);
}
#endif
