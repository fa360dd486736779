// The decode skeleton: a work-group makes one tile for COLUMNS columns, and reads each weight once.
//
// The order of additions depends on SLICES and RUNS alone. A slice adds up every n-th cell, a run every n-th slice, and
// the runs are added in turn. With a gate, half of each belong to each matrix.
//
// A walker is the threads that take a cell together. With dot products each slice has its own, since that ends soonest.
// On MATRIX_UNITS a walker takes a whole run, which leaves registers for more columns and little to exchange.
// A matrix with few tiles, whose result is not encoded, can share each tile's rows among ROW_PARTS groups.
//
// With experts a group takes one column, unless there is only one expert. Fanning out, it takes the expert of one rank.
// For a lone column it CHOOSES itself, which is quicker than a launch. Fanning in, it takes the chosen experts' strips
// as one long strip.
#include "projection.cl"

#define WALKERS (MATRIX_UNITS ? RUNS : SLICES)
#define PART_LANES (8 / ROW_PARTS)
#define IN_FLIGHT (SLICES_IN_FLIGHT * CELLS_IN_FLIGHT)

typedef struct {
  float4 slices[MATRIX_UNITS ? 1 : GROUP_SIZE];
  float4 runs[COLUMNS][8 * RUNS + 1];  // the spare one spreads the banks
  RoutingScratch routing;
  Lanes lanes;
} MatvecScratch;

// Which weights a group reads, and for which columns.
typedef struct {
  uint tile;
  uint row_part;
  uint first_column;
  uint expert;                   // when fanning out
  global const Choice* choices;  // of the first column
} Task;

#if MATRIX_UNITS
#include "cell_on_matrix_units.cl"
#else
#include "cell_by_dots.cl"
#endif

INLINE uint matrices_of(Projection step) { return step.gated ? 2 : 1; }
INLINE uint walker_index(void) { return thread_index() / (GROUP_SIZE / WALKERS); }

INLINE void end_slice(float4* sums, float4* totals) {
  UNROLLED for (uint c = 0; c < SUMS; ++c) {
    totals[c] = MATRIX_UNITS ? totals[c] + sums[c] : sums[c];
    sums[c] = 0;
  }
}

// Several slices are in flight only where each is within CELLS_IN_FLIGHT.
INLINE void walk_strip(IMAGE_PARAMETERS Projection step, Layout layout, Operands operands, uint segment_at,
                       uint strip_index, Task task, float4* totals) {
  const uint cells = layout.cells * (step.routing.fans_in ? step.routing.used : 1);
  const uint slices = SLICES / matrices_of(step);
  const uint walkers = WALKERS / matrices_of(step);
  const uint stride = slices * CELLS_IN_FLIGHT;
  float4 sums[SUMS];
  UNROLLED for (uint c = 0; c < SUMS; ++c) sums[c] = 0;
  ROLLED for (uint done = 0; done < min(slices, cells); done += walkers * SLICES_IN_FLIGHT) {
    ROLLED for (uint first = done + walker_index() % walkers; first < cells; first += stride) {
      // Cells past the end are multiplied by zero: a branch would keep their loads from being issued together.
      Loaded loaded[IN_FLIGHT];
      UNROLLED for (uint i = 0; i < IN_FLIGHT; ++i) {
        const uint further = i % CELLS_IN_FLIGHT * slices + i / CELLS_IN_FLIGHT * walkers;
        const bool always = i == 0 || (i % CELLS_IN_FLIGHT + 1) * slices <= (cells - 1) % stride + 1;
        const bool exists = always || first + further < cells;
        const uint index = exists ? first + further : first;
        CellIndex cell = cell_index(always ? first : index, always ? further : 0);
        loaded[i].exists = exists;
        loaded[i].input = cell;
        if (step.routing.fans_in) cell = cell_index(index % layout.cells, 0);
        const uint expert = step.routing.fans_in ? task.choices[index / layout.cells].expert : task.expert;
        load_operands(IMAGE step, layout, operands, strip_of(layout, operands, segment_at, expert, strip_index), cell,
                      task, loaded + i);
      }
      UNROLLED for (uint i = 0; i < IN_FLIGHT; ++i) {
        multiply_loaded(step, layout, operands, task, loaded + i, sums);
        if (SLICES_IN_FLIGHT > 1 && (i + 1) % CELLS_IN_FLIGHT == 0) end_slice(sums, totals);
      }
    }
    if (SLICES_IN_FLIGHT == 1) end_slice(sums, totals);
  }
}

// Takes this thread's cells, from whichever segment holds them.
INLINE void multiply_tile(IMAGE_PARAMETERS Projection step, Operands operands, Task task, float4* sums) {
  const uint tile = task.tile;
  const bool third = step.third.cells != 0 && tile >= operands.segment_tiles.z;
  const bool second = step.gated ? thread_index() >= GROUP_SIZE / 2
                                 : step.second.cells != 0 && tile >= operands.segment_tiles.y && !third;
  const uint at = third ? operands.segment_at.z : second ? operands.segment_at.y : operands.segment_at.x;
  const uint strip = tile - (third ? operands.segment_tiles.z : second ? operands.segment_tiles.y : 0);
  if (third && step.third.format != step.first.format) {
    walk_strip(IMAGE step, step.third, operands, at, strip, task, sums);
  } else if (second && step.second.format != step.first.format) {
    walk_strip(IMAGE step, step.second, operands, at, strip, task, sums);
  } else {
    walk_strip(IMAGE step, step.first, operands, at, strip, task, sums);
  }
}

// Fills scratch->runs.
STAGE void gather_runs(Projection step, const float4* sums, local MatvecScratch* scratch) {
  const uint matrix_threads = RUNS / matrices_of(step) * PART_LANES;
  UNROLLED for (uint c = 0; c < SUMS; ++c) {
#if MATRIX_UNITS
    if (sums_column(c) < COLUMNS) leave_sums(sums[c], scratch->runs[sums_column(c)] + PART_LANES * walker_index());
#else
    scratch->slices[thread_index()] = sums[c];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread_index() < RUNS * PART_LANES) {
      local const float4* slices =
          scratch->slices + (thread_index() / matrix_threads * (GROUP_SIZE / 2) + thread_index() % matrix_threads);
      float4 run = 0;
      UNROLLED for (uint i = 0; i < SLICES / RUNS; ++i) run += slices[i * matrix_threads];
      scratch->runs[c][thread_index()] = run;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
  }
  if (MATRIX_UNITS) barrier(CLK_LOCAL_MEM_FENCE);
}

// Fanning in, the chosen experts' biases, weighted.
INLINE Biases task_biases(Projection step, Operands operands, Output out, Task task, uint own) {
  if (!step.routing.fans_in) return biases_of(step, operands, out, task.expert, task.tile);
  Biases sum = {(float4)0, (float4)0};
  UNROLLED for (uint rank = 0; rank < LARGEST_USED; ++rank) {
    if (!step.biased || rank >= step.routing.used) continue;
    const float weight = task.choices[own * step.routing.used + rank].weight;
    const uint expert = task.choices[rank].expert;  // a column past the batch has no choice
    sum.first = fma(biases_of(step, operands, out, expert, task.tile).first, (float4)weight, sum.first);
  }
  return sum;
}

// What a step with experts reads besides.
typedef struct {
  global const float4* scores;
  global const float* scales;
  global Choice* choices;
} Routed;

// The group is number `share` of those that take this tile: for each COLUMNS columns, each rank or each row part.
STAGE void matvec_stage(IMAGE_PARAMETERS Projection step, Operands operands, Routed routed, Output out, uint tile,
                        uint share, local MatvecScratch* scratch) {
  const uint used = step.routing.used;
  const uint first_column = share / (step.routing.fans_out ? used : ROW_PARTS) * COLUMNS;
  const uint rank = step.routing.fans_out ? share % used : 0;
  Task task = {tile, share % ROW_PARTS, first_column, 0, routed.choices + first_column * used};
  const uint lane = lane_index();
  const bool finishes = cluster_index() < COLUMNS;
  const uint own = cluster_index() % COLUMNS;
  const uint column = first_column + own;
  const uint block = output_block(step, operands, out, rank, tile);
  if (finishes) {
    const uint quad = block * 8 + lane;
    if (out.needs.gains) fetch_ahead(out.gains + quad);
    if (step.biased && !step.routing.experts) fetch_ahead(operands.bias + quad);
    if (step.combine != COMBINE_CONCATENATE && !step.gated)
      fetch_ahead(operands.second + (column * operands.second_quads + quad));
    if (step.adds_to_output) fetch_ahead(out.values + (column * out.blocks * 8 + quad));
  }
  if (CHOOSES) {
    choose_experts(step.routing, routed.scores, first_column, &scratch->routing, &scratch->lanes);
    task.expert = scratch->routing.chosen[rank];
  } else if (step.routing.fans_out) {
    task.expert = task.choices[rank].expert;
  }

  float4 sums[SUMS];
  UNROLLED for (uint c = 0; c < SUMS; ++c) sums[c] = 0;
  multiply_tile(IMAGE step, operands, task, sums);

  Factors factors = {1, 1};
  Biases biases = {(float4)0, (float4)0};
  if (joins_lanes(finishes)) {
    biases = task_biases(step, operands, out, task, own);
    factors.norm = norm_factor(step, operands, column, &scratch->lanes);
    if (CHOOSES) {
      factors.weight = weight_of_rank(step.routing, routed.scales, rank, &scratch->routing, &scratch->lanes);
      const Choice choice = {task.expert, factors.weight};
      if (tile == 0 && thread_index() == 0) routed.choices[share] = choice;
    } else if (step.routing.fans_out) {
      factors.weight = routed.choices[column * used + rank].weight;
    }
  }
  gather_runs(step, sums, scratch);

  if (joins_lanes(finishes)) {
    float4 first = 0;
    float4 second = 0;
    UNROLLED for (uint run = 0; run < RUNS / 2; ++run) {
      first += scratch->runs[own][run * PART_LANES + lane % PART_LANES];
      second += scratch->runs[own][(RUNS / 2 + run) * PART_LANES + lane % PART_LANES];
    }
    const bool active = finishes && lane / PART_LANES == task.row_part;
    float4 values = step.gated ? first : first + second;
    if (active) values = finish_rows(step, operands, out, column, block, factors, biases, values, second);
    emit(out, column, block, values, active, &scratch->lanes);
  }
}

#ifndef STAGES_ONLY
KERNEL void matvec(ARENA, OPERAND_PARAMETERS, uint4 routing, OUTPUT_PARAMETERS IMAGE_OF_KERNEL) {
  local MatvecScratch scratch;
  const Projection step = PROJECTION;
  const Operands operands = OPERAND_ARGUMENTS;
  const Routed routed = {IN_ARENA(float4, routing.x), IN_ARENA(float, routing.z), IN_ARENA(Choice, routing.y)};
  const Output out = OUTPUT_ARGUMENTS;
  // Groups that may share weights are neighbours, so that they run together.
  matvec_stage(IMAGE_OVER(weights) step, operands, routed, out, get_group_id(1), get_group_id(0), &scratch);
}
#endif
