#include <algorithm>
#include <bit>

#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::PackedLayout;
using steps::Projection;
using steps::Role;

constexpr uint32_t kLanes = 8;

// How many experts a column takes in this direction.
uint32_t fan_of(const Projection& step, Fan fan) { return step.fans(fan) ? step.routing->used : 1; }

// The segments' share of the step's work.
auto work_of(const Projection& step, std::span<const Segment> segments) {
  double strips = 0;
  double share = 0;
  for (const steps::Linear& part : step.parts) strips += steps::strip_count(part.weights);
  for (const Segment& segment : segments) share += segment.tiles / strips;
  return [share, &step](const BatchShape& shape) {
    const Work all = steps::work_of(step, shape.columns);
    return Work{share * all.bytes, share * all.operations};
  };
}

}  // namespace

void define_combines(ProgramSpec& program) {
  program.define("COMBINE_CONCATENATE", static_cast<int>(steps::Combine::concatenate))
      .define("COMBINE_GEGLU", static_cast<int>(steps::Combine::geglu))
      .define("COMBINE_CLAMPED_SWIGLU", static_cast<int>(steps::Combine::clamped_swiglu));
}

const ValueSpace& Lowering::scores_of(const Projection& step) const {
  return on_.workspace.values[step.routing ? step.routing->scores : 0];
}

void Lowering::add(size_t index, const Projection& step) {
  if (!encodings_.contains(index)) add_encode(index, step.input);
  if (step.routing)
    on_.workspace.values[step.routing->scores].choices.reserve(size_t{columns_} * step.routing->used * 8);
  if (role_ == Role::prefill && step.fans(Fan::out)) add_sorting(index, step);
  for (const Piece& piece : *on_.weights.of(index).pieces) {
    if (role_ == Role::decode) {
      add_matvec(index, step, piece);
    } else if (step.pairs_parts()) {
      add_matmul(index, step, piece, piece.segments);
    } else {
      for (const Segment& segment : piece.segments) add_matmul(index, step, piece, {&segment, 1});
    }
  }
  if (role_ == Role::prefill && step.fans(Fan::in)) add_sum_of_experts(index, step);
}

Launch Lowering::projection_launch(size_t index, const Projection& step, const Piece& piece,
                                   std::span<const Segment> segments, ProgramSpec program) const {
  constexpr std::array<std::string_view, 3> kSegmentFields = {"first", "second", "third"};
  const uint32_t first_tile = segments.front().first_tile;
  const uint32_t tiles = segments.back().first_tile + segments.back().tiles - first_tile;
  Words offsets;
  Words first_tiles;
  const auto layout_of = [&](const Segment& segment) {
    return describe(PackedLayout(segment.format, step.parts.front().weights.row_length));
  };
  Initializer constants;
  for (size_t i = 0; i < segments.size(); ++i) {
    offsets.at(i) = static_cast<uint32_t>(segments[i].offset / 16);
    first_tiles.at(i) = segments[i].first_tile - first_tile;
    constants.set(kSegmentFields.at(i), layout_of(segments[i]));
  }
  if (role_ == Role::prefill && !step.pairs_parts()) constants.set("second", layout_of(segments.front()));
  if (step.second) {
    offsets.back() = &on_.workspace.values[step.second->value].plain;
    first_tiles.front() = step.second->first / 4;
    first_tiles.back() = 8 * blocks_of(on_.model.widths[step.second->value]);
  }
  const Region& bias = on_.weights.of(index).bias;
  constants.set("input_length", on_.model.widths[step.input])
      .set("encoding", describe(encodings_.at(index)))
      .set("routing", define_routing(program, step))
      .set("normed", step.norm.has_value())
      .set("epsilon", step.norm ? step.norm->epsilon : 0.0F)
      .set("biased", !bias.empty())
      .set("gated", step.pairs_parts())
      .set("combine", static_cast<int>(step.combine))
      .set("soft_cap", step.soft_cap)
      .set("adds_to_output", step.adds_to_output && !(role_ == Role::prefill && step.fans(Fan::in)));
  define_combines(program);
  define_formats(program, role_ == Role::decode && columns_ <= on_.tuning.matvec_columns);
  return {
      on_.model.steps[index].name,
      program.define("PROJECTION", constants),
      {&piece.buffer, offsets, first_tiles, Words{first_tile, tiles, &bias, &on_.workspace.values[step.input].encoded}},
      {},
      work_of(step, segments)};
}

// The group size follows from the whole step's shape, never from the batch or the piece: it fixes the order of
// additions.
void Lowering::add_matvec(size_t index, const Projection& step, const Piece& piece) {
  const Tuning& tuning = on_.tuning;
  const uint32_t units = on_.device.profile().compute_units;
  const uint32_t tiles = blocks_of(on_.model.widths[step.output]);
  const bool whole_tiles = step.routing || !needs_of(on_.model, step.output, index + 1, SIZE_MAX).encoded_for.empty();
  const uint32_t row_parts = whole_tiles ? 1 : std::clamp(std::bit_floor(units / tiles), 1U, tuning.matvec_row_parts);
  const uint32_t unit_tiles = divide_up(tiles, units);
  const PackedLayout layout(step.parts.front().weights.format, step.parts.front().weights.row_length);
  const uint32_t cells = layout.cells * fan_of(step, Fan::in);
  const uint32_t slice_threads = (step.pairs_parts() ? 2 : 1) * kLanes / row_parts;
  const uint32_t wanted = std::min(tuning.unit_threads / unit_tiles, std::bit_ceil(cells) * slice_threads);
  const uint32_t group = std::clamp(std::bit_floor(wanted), tuning.matvec_smallest_group, tuning.largest_group);

  const uint32_t columns = step.routing ? 1 : std::min({columns_, tuning.matvec_columns, group / kLanes});
  const uint32_t unit_threads = std::min(unit_tiles * group, tuning.unit_threads);
  const uint32_t thread_vectors = std::min(tuning.unit_vectors / unit_threads, 16U) / columns;
  const uint32_t slice_cells = divide_up(cells, group / slice_threads);
  const uint32_t in_flight = std::clamp(thread_vectors / (layout.low_words + layout.high_words), 1U, slice_cells);

  ProgramSpec program("matvec", group);
  if (columns == 1) program.registers = std::min(kUnitRegisters / unit_threads, program.registers);
  program.define("COLUMNS", columns).define("CELLS_IN_FLIGHT", in_flight).define("ROW_PARTS", row_parts);
  Launch launch = projection_launch(index, step, piece, piece.segments, program);
  const ValueSpace& scores = scores_of(step);
  launch.arguments.emplace_back(Words{&scores.plain, &scores.choices, &on_.weights.of(index).scales});
  launch.grid = [columns, groups = piece.tiles, shares = fan_of(step, Fan::out) * row_parts](const BatchShape& shape) {
    return Grid{divide_up(shape.columns, columns), groups, shares};
  };
  push_with_output(index, std::move(launch));
}

MatmulShape Lowering::shape_of(const Projection& step, uint32_t tiles) const {
  return matmul_shape(step, tiles, columns_, on_.device.profile(), on_.tuning);
}

void Lowering::add_matmul(size_t index, const Projection& step, const Piece& piece, std::span<const Segment> segments) {
  const MatmulShape shape = shape_of(step, segments.front().tiles);
  const bool on_matrix_units = on_.device.profile().capabilities.matrix_units;
  ProgramSpec program("matmul", shape.group);
  program.registers = shape.registers;
  program.define("MATRIX_UNITS", on_matrix_units)
      .define("GROUP_COLUMNS", shape.group_columns)
      .define("COLUMNS", shape.thread_columns)
      .define("STRIPS", shape.strips)
      .define("STAGES", shape.stages);
  Launch launch = projection_launch(index, step, piece, segments, program);
  const ValueSpace& scores = scores_of(step);
  launch.arguments.emplace_back(Words{&scores.choices, &scores.order, &scores.runs});
  launch.grid = [&step, width = shape.group_columns,
                 groups = divide_up(segments.front().tiles, shape.group_tiles)](const BatchShape& batch) {
    return Grid{step.routing ? most_runs(step, batch.columns, width) : divide_up(batch.columns, width), groups, 1};
  };
  if (!step.fans(Fan::in)) return push_with_output(index, std::move(launch));

  const uint32_t width = on_.model.widths[step.output];
  on_.workspace.pair_values.reserve(size_t{columns_} * step.routing->used * column_bytes(width));
  launch.program.define("NEEDS", Initializer().set("values", true));
  launch.arguments.emplace_back(Words{&on_.workspace.pair_values, 0U, 0U, blocks_of(width)});
  push(std::move(launch));
}

}  // namespace clove::opencl
