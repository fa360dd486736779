#include "opencl/matvec_shape.h"

#include <algorithm>
#include <bit>

#include "steps/packed_layout.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::PackedLayout;
using steps::Projection;

constexpr uint32_t kLanes = 8;
constexpr uint32_t kTeam = 32;
constexpr uint32_t kFewestTeams = 4;  // whose threads finish sixteen columns
constexpr uint32_t kRegistersOnMatrixUnits = 128;
constexpr uint32_t kMostThreadVectors = 16;

PackedLayout layout_of(const steps::Linear& part) { return {part.weights.format, part.weights.row_length}; }

uint32_t cells_of(const Projection& step, const steps::Linear& part) {
  return layout_of(part).cells * (step.fans(Fan::in) ? step.routing->used : 1);
}

uint32_t matrices_of(const Projection& step) { return step.pairs_parts() ? 2 : 1; }

// The groups of columns that chose the same expert are neighbours, and meet in the cache. One group for all of them
// was slower.
bool columns_share_weights(const Projection& step) { return step.parts.front().weights.experts == 1; }

bool is_quantized(const Projection& step) {
  return std::ranges::all_of(step.parts,
                             [](const steps::Linear& part) { return gguf::is_quantized(part.weights.format); });
}

uint32_t vectors_of(const Projection& step) {
  const PackedLayout layout = layout_of(step.parts.front());
  return layout.low_words + layout.high_words;
}

// That hold one cell and its inputs, in each thread of a team.
uint32_t registers_of(const Projection& step, const MatvecShape& shape) {
  const PackedLayout layout = layout_of(step.parts.front());
  const uint32_t codes = std::max(layout.low_words, 4U) + (layout.high_words != 0 ? 4 : 0);
  return codes / shape.row_parts + layout.scale_bytes + layout.shared_bytes + 4 * divide_up(shape.columns, 8U);
}

// Up to `most` cells at a time, in turns of equal length.
void fill_flight(const Projection& step, uint32_t most, MatvecShape& shape) {
  uint32_t cells = 0;
  for (const steps::Linear& part : step.parts) cells = std::max(cells, cells_of(step, part));
  const uint32_t slice_cells = divide_up(cells * matrices_of(step), shape.slices);
  shape.cells_in_flight = std::clamp(most, 1U, slice_cells);
  if (!shape.on_matrix_units) return;
  shape.cells_in_flight = divide_up(slice_cells, divide_up(slice_cells, shape.cells_in_flight));
  shape.slices_in_flight = std::clamp(std::bit_floor(most / slice_cells), 1U, shape.slices / shape.runs);
}

}  // namespace

bool takes_matvec(const Projection& step, steps::Role role, uint32_t columns, const Tuning& tuning) {
  return role == steps::Role::decode || (columns <= tuning.matvec.widest_prompt && !step.routing && is_quantized(step));
}

bool matvec_on_matrix_units(const Projection& step, uint32_t columns, const Tuning& tuning) {
  return tuning.matvec.team_registers != 0 && tuning.largest_group >= kFewestTeams * kTeam && columns > 1 &&
         columns_share_weights(step) && is_quantized(step);
}

MatvecShape matvec_shape(const Projection& step, uint32_t tiles, bool whole_tiles, uint32_t columns,
                         const DeviceProfile& profile, const Tuning& tuning) {
  const MatvecTuning& sizes = tuning.matvec;
  const uint32_t units = profile.compute_units;
  MatvecShape shape;
  if (!whole_tiles) shape.row_parts = std::clamp(std::bit_floor(units / tiles), 1U, sizes.row_parts);
  const uint32_t unit_tiles = divide_up(tiles, units);
  const uint32_t slice_threads = kLanes / shape.row_parts;
  const uint32_t useful = std::bit_ceil(cells_of(step, step.parts.front())) * matrices_of(step) * slice_threads;
  shape.group = std::clamp(std::bit_floor(std::min(tuning.unit_threads / unit_tiles, useful)), sizes.smallest_group,
                           tuning.largest_group);
  shape.slices = shape.group / slice_threads;
  // Teams have half the threads, and so twice the registers.
  shape.runs = sizes.team_registers != 0 ? std::max(shape.group / 2 / kTeam, kFewestTeams)
                                         : std::min(shape.group / kLanes, kLanes);

  if (matvec_on_matrix_units(step, columns, tuning)) {
    shape = {shape.slices,
             shape.runs,
             shape.runs * kTeam,
             std::min(shape.row_parts, 2U),
             std::min(columns, steps::kWidestDecode),
             true};
    shape.registers = kRegistersOnMatrixUnits;
    fill_flight(step, sizes.team_registers / registers_of(step, shape), shape);
    return shape;
  }
  if (columns_share_weights(step)) shape.columns = std::min({columns, sizes.columns, shape.group / kLanes});
  const uint32_t unit_threads = std::min(unit_tiles * shape.group, tuning.unit_threads);
  const uint32_t thread_vectors = std::min(sizes.unit_vectors / unit_threads, kMostThreadVectors) / shape.columns;
  fill_flight(step, thread_vectors / vectors_of(step), shape);
  if (shape.columns == 1) shape.registers = std::min(kUnitRegisters / unit_threads, shape.registers);
  return shape;
}

void define_matvec(ProgramSpec& program, const MatvecShape& shape) {
  program.registers = shape.registers;
  program.define("SLICES", shape.slices)
      .define("RUNS", shape.runs)
      .define("ROW_PARTS", shape.row_parts)
      .define("COLUMNS", shape.columns)
      .define("MATRIX_UNITS", shape.on_matrix_units)
      .define("CELLS_IN_FLIGHT", shape.cells_in_flight)
      .define("SLICES_IN_FLIGHT", shape.slices_in_flight);
}

}  // namespace clove::opencl
