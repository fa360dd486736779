// The prefill skeleton: a work-group multiplies some tiles of one segment with GROUP_COLUMNS columns.
//
// Columns pass through a ring of STAGES turns in local memory, and weights go straight to registers. A team takes a
// tile's gate and up strips, or else STRIPS tiles, and then the second layout repeats the first. With experts, the
// columns are one run of the sorted pairs.
#include "turn.cl"
#if MATRIX_UNITS
#include "turn_on_matrix_units.cl"
#else
#include "turn_by_dots.cl"
#endif

#define TILE_TEAMS (GROUP_SIZE / TEAM_SIZE / (GROUP_COLUMNS / TEAM_COLUMNS))

typedef struct {
  Staged ring[STAGES];
  uint pairs[GROUP_COLUMNS];  // or without experts, columns
  Factors factors[GROUP_COLUMNS];
  Lanes lanes;
} MatmulScratch;

// What route and sort_pairs leave.
typedef struct {
  global const Choice* choices;
  global const uint* order;
  global const Run* runs;
} Sorted;

INLINE uint column_of(Projection step, uint pair) { return step.routing.experts ? pair / step.routing.used : pair; }
INLINE uint rank_of(Projection step, uint pair) { return step.routing.experts ? pair % step.routing.used : 0; }

// Places past the run's end repeat its last pair.
STAGE void describe_columns(Projection step, Operands operands, Sorted sorted, Run run, local MatmulScratch* scratch) {
  ROLLED for (uint done = 0; done < GROUP_COLUMNS; done += GROUP_SIZE / 8) {
    const uint i = done + cluster_index();
    const uint place = run.first + min(i, run.count - 1);
    const uint pair = step.routing.experts ? sorted.order[place] : place;
    const Factors factors = {norm_factor(step, operands, column_of(step, pair), &scratch->lanes),
                             step.routing.experts ? sorted.choices[pair].weight : 1.0f};
    if (lane_index() == 0 && i < GROUP_COLUMNS) {
      scratch->pairs[i] = pair;
      scratch->factors[i] = factors;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Starts to copy a turn's cells of one plane into its place in the ring, from `first_vector` of each cell on.
INLINE void stage_plane(Projection step, Layout layout, Operands operands, Run run, Plane plane, uint turn,
                        uint first_vector, local MatmulScratch* scratch) {
  const uint column_vectors = TURN_CELLS * plane.width;
  UNROLLED for (uint done = 0; done < GROUP_COLUMNS * TURN_CELLS * CELL_VECTORS; done += GROUP_SIZE) {
    const uint column = done / column_vectors + thread_index() / column_vectors;
    const uint cell = thread_index() / plane.width % TURN_CELLS;
    const uint vector = thread_index() % plane.width;
    if (column >= run.count) continue;
    const uint pair = step.routing.experts ? scratch->pairs[column] : run.first + column;
    const uint source = (step.routing.fans_in ? rank_of(step, pair) * layout.cells : 0) +
                        min(turn * TURN_CELLS + cell, layout.cells - 1);
    start_copy(&scratch->ring[turn % STAGES].vectors[first_vector + vector][column * TURN_CELLS + cell],
               input_column(step, operands, column_of(step, pair)) + (plane.at + source * plane.width + vector));
  }
}

INLINE void stage_turn(Projection step, Layout layout, Operands operands, Run run, uint turn,
                       local MatmulScratch* scratch) {
  if (turn * TURN_CELLS < layout.cells) {
    const Plane headers = {0, 1};
    stage_plane(step, layout, operands, run, input_plane(step, layout), turn, 0, scratch);
    if (layout.quantized && step.encoding.codes)
      stage_plane(step, layout, operands, run, headers, turn, CELL_VECTORS - 1, scratch);
  }
  end_copies();
}

INLINE void start_strip(IMAGE_PARAMETERS Layout layout, Strip* strip) {
  load_first_cell(IMAGE layout, strip);
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) strip->sums[c] = 0;
}

// One pass along the input. Both strips read the same plane of it.
STAGE void multiply_strips(IMAGE_PARAMETERS Projection step, LAYOUT_PARAMETERS, Operands operands, Run run,
                           TeamColumns own, Strip* first, Strip* second, local MatmulScratch* scratch) {
  start_strip(IMAGE layout, first);
  if (both) start_strip(IMAGE second_layout, second);
  UNROLLED for (uint turn = 0; turn < STAGES - 1; ++turn) stage_turn(step, layout, operands, run, turn, scratch);
  ROLLED for (uint turn = 0; turn * TURN_CELLS < layout.cells; ++turn) {
    wait_for_copies(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_turn(step, layout, operands, run, turn + STAGES - 1, scratch);
    multiply_turn(IMAGE LAYOUT_ARGUMENTS, turn * TURN_CELLS, &scratch->ring[turn % STAGES], own, first, second);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// When fanning in, each pair is a column of the output. All loads come before the first store, so that they overlap.
STAGE void finish_tile(Projection step, Operands operands, Output out, uint expert, uint wanted_tile, TeamColumns own,
                       float4* sums, const float4* ups, local MatmulScratch* scratch) {
  const uint tile = min(wanted_tile, operands.tiles - 1);
  const Biases biases = biases_of(step, operands, out, expert, tile);
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
    const uint i = own.first + team_column(c);
    if (tile == wanted_tile) {
      sums[c] = finish_rows(step, operands, out, scratch->pairs[i], operands.first_tile + tile, scratch->factors[i],
                            biases, sums[c], step.gated ? ups[c] : (float4)0);
    }
  }
  // The sums move up by one each turn. Indexing them in a loop that stays rolled would move them out of registers.
  LANES_LOOP for (uint c = 0; c < COLUMNS; ++c) {
    const uint pair = scratch->pairs[own.first + team_column(c)];
    emit(out, step.routing.fans_in ? pair : column_of(step, pair),
         output_block(step, operands, out, rank_of(step, pair), tile), sums[0],
         tile == wanted_tile && team_column(c) < own.wanted, &scratch->lanes);
    UNROLLED for (uint i = 1; i < COLUMNS; ++i) sums[i - 1] = sums[i];
  }
}

// Without experts, buffers hold whole groups of columns, and those past the batch's end are made like any other.
STAGE void matmul_stage(IMAGE_PARAMETERS Projection step, Operands operands, Sorted sorted, Output out, uint tile_group,
                        uint column_group, local MatmulScratch* scratch) {
  Run run = {0, column_group * GROUP_COLUMNS, GROUP_COLUMNS};
  if (step.routing.experts) run = sorted.runs[column_group];
  if (run.count == 0) return;
  describe_columns(step, operands, sorted, run, scratch);

  const uint team = thread_index() / TEAM_SIZE;
  const uint team_tiles = step.gated ? 1 : STRIPS;
  const uint tile = (tile_group * TILE_TEAMS + team % TILE_TEAMS) * team_tiles;
  const uint first_column = team / TILE_TEAMS * TEAM_COLUMNS;
  const TeamColumns own = {first_column,
                           step.routing.experts ? run.count - min(run.count, first_column) : TEAM_COLUMNS};

  const uint last_tile = operands.tiles - 1;
  Strip first, second;
  first.weights = strip_of(step.first, operands, operands.segment_at.x, run.expert, min(tile, last_tile));
  second.weights = strip_of(step.second, operands, step.gated ? operands.segment_at.y : operands.segment_at.x,
                            run.expert, min(tile + team_tiles - 1, last_tile));
  const bool both = STRIPS == 2 && PAIRS_STRIPS && step.first.quantized == step.second.quantized;
  multiply_strips(IMAGE step, step.first, step.second, both, operands, run, own, &first, &second, scratch);
  if (STRIPS == 2 && !both)
    multiply_strips(IMAGE step, step.second, step.second, false, operands, run, own, &second, &first, scratch);
  finish_tile(step, operands, out, run.expert, tile, own, first.sums, second.sums, scratch);
  if (team_tiles == 2) finish_tile(step, operands, out, run.expert, tile + 1, own, second.sums, first.sums, scratch);
}

#ifndef STAGES_ONLY
KERNEL void matmul(ARENA, OPERAND_PARAMETERS, uint4 routed, OUTPUT_PARAMETERS IMAGE_OF_KERNEL) {
  local MatmulScratch scratch;
  const Projection step = PROJECTION;
  const Operands operands = OPERAND_ARGUMENTS;
  const Sorted sorted = {IN_ARENA(Choice, routed.x), IN_ARENA(uint, routed.y), IN_ARENA(Run, routed.z)};
  const Output out = OUTPUT_ARGUMENTS;
  // Groups that share weights are neighbours, so that they run together.
  matmul_stage(IMAGE_OVER(weights) step, operands, sorted, out, get_group_id(1), get_group_id(0), &scratch);
}
#endif
