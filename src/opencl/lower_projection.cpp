#include <algorithm>
#include <bit>

#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

using steps::PackedLayout;
using steps::Projection;

constexpr uint32_t kLanes = 8;
constexpr uint32_t kUnitRegisters = 65536;

bool is_gated(const Projection& step) { return step.combine == steps::Combine::swiglu; }

PackedLayout layout_of(const Projection& step, const Segment& segment) {
  return {segment.format, step.parts.front().weights.row_length};
}

Initializer describe(const Projection& step, std::span<const Segment> segments, bool biased) {
  constexpr std::array<std::string_view, 3> kFields = {"first", "second", "third"};
  Initializer fields;
  for (size_t i = 0; i < segments.size(); ++i)
    fields.set(kFields.at(i), opencl::describe(layout_of(step, segments[i])));
  return fields.set("row_length", step.parts.front().weights.row_length)
      .set("encoding", opencl::describe(encoding_for(step)))
      .set("normed", step.norm.has_value())
      .set("epsilon", step.norm ? step.norm->epsilon : 0.0F)
      .set("biased", biased)
      .set("gated", is_gated(step))
      .set("adds_to_output", step.adds_to_output);
}

auto work_of(const Projection& step, std::span<const Segment> segments) {
  Work column;
  for (const Segment& segment : segments) {
    const uint64_t weights = uint64_t{segment.tiles} * steps::kStripRows * step.parts.front().weights.row_length;
    column.bytes += static_cast<double>(gguf::byte_size(segment.format, weights));
    column.operations += 2 * static_cast<double>(weights);
  }
  return [column](const BatchShape& shape) { return Work{column.bytes, column.operations * shape.columns}; };
}

// The fewest tiles of a prefill group. Fewer would make it wider than prefill_column_multiple().
uint32_t fewest_matmul_tiles(const Tuning& tuning) {
  return std::min(tuning.matmul_tiles, tuning.matmul_group / kLanes);
}

}  // namespace

uint32_t prefill_column_multiple(const Tuning& tuning) {
  return tuning.matmul_group / kLanes / fewest_matmul_tiles(tuning) * tuning.matmul_columns;
}

void Lowering::add(size_t index, const Projection& step) {
  if (!encoded_for_.contains(index)) add_encode(index, step);
  for (const Piece& piece : *on_.weights.of(index).pieces) {
    if (role_ == steps::Role::decode) {
      add_matvec(index, step, piece);
    } else if (is_gated(step)) {
      add_matmul(index, step, piece, piece.segments);
    } else {
      for (const Segment& segment : piece.segments) add_matmul(index, step, piece, {&segment, 1});
    }
  }
}

void Lowering::push_projection(size_t index, const Projection& step, const Piece& piece,
                               std::span<const Segment> segments, Launch launch) {
  const uint32_t first_tile = segments.front().first_tile;
  const uint32_t tiles = segments.back().first_tile + segments.back().tiles - first_tile;
  std::array<uint32_t, 4> offsets{};
  std::array<uint32_t, 4> first_tiles{};
  for (size_t i = 0; i < segments.size(); ++i) {
    offsets.at(i) = static_cast<uint32_t>(segments[i].offset / 16);
    first_tiles.at(i) = segments[i].first_tile - first_tile;
  }
  const Buffer& bias = on_.weights.of(index).bias;
  define_formats(launch.program, role_ == steps::Role::decode && columns_ <= on_.tuning.matvec_columns);
  launch.program.define("PROJECTION", describe(step, segments, bias.handle() != nullptr));
  launch.arguments = {
      &piece.buffer, offsets, first_tiles, first_tile, tiles, &bias, &on_.workspace.encoded[step.input]};
  launch.work = work_of(step, segments);
  push_with_output(index, std::move(launch));
}

// The group size follows from the whole step's shape, never from the batch or the piece: it fixes the order of
// additions.
void Lowering::add_matvec(size_t index, const Projection& step, const Piece& piece) {
  const Tuning& tuning = on_.tuning;
  const uint32_t units = on_.device.profile().compute_units;
  const uint32_t unit_tiles = divide_up(blocks_of(on_.model.widths[step.output]), units);
  const PackedLayout layout(step.parts.front().weights.format, step.parts.front().weights.row_length);
  const uint32_t slice_threads = is_gated(step) ? 2 * kLanes : kLanes;
  const uint32_t wanted = std::min(tuning.unit_threads / unit_tiles, std::bit_ceil(layout.cells) * slice_threads);
  const uint32_t group = std::clamp(std::bit_floor(wanted), tuning.matvec_smallest_group, tuning.largest_group);

  const uint32_t columns = std::min({columns_, tuning.matvec_columns, group / kLanes});
  const uint32_t unit_threads = std::min(unit_tiles * group, tuning.unit_threads);
  const uint32_t thread_vectors = std::min(tuning.unit_vectors / unit_threads, 16U) / columns;
  const uint32_t slice_cells = divide_up(layout.cells, group / slice_threads);
  const uint32_t in_flight = std::clamp(thread_vectors / (layout.low_words + layout.high_words), 1U, slice_cells);

  ProgramSpec program("matvec", group);
  program.registers =
      std::min(kUnitRegisters / (columns == 1 ? std::max(unit_threads, group) : group), program.registers);
  program.define("COLUMNS", columns).define("CELLS_IN_FLIGHT", in_flight);
  const auto grid = [columns, tiles = piece.tiles](const BatchShape& shape) {
    return Grid{divide_up(shape.columns, columns), tiles, 1};
  };
  push_projection(index, step, piece, piece.segments, {on_.model.steps[index].name, program, {}, grid});
}

void Lowering::add_matmul(size_t index, const Projection& step, const Piece& piece, std::span<const Segment> segments) {
  const Tuning& tuning = on_.tuning;
  const uint32_t group_tiles = fewest_matmul_tiles(tuning);
  const uint32_t group_columns = prefill_column_multiple(tuning);
  ProgramSpec program("matmul", tuning.matmul_group);
  program.registers = 128;
  program.define("GROUP_TILES", group_tiles)
      .define("COLUMNS", tuning.matmul_columns)
      .define("STAGED_CELLS", tuning.matmul_staged_cells);
  const auto grid = [group_columns, groups = divide_up(segments.front().tiles, group_tiles)](const BatchShape& shape) {
    return Grid{divide_up(shape.columns, group_columns), groups, 1};
  };
  push_projection(index, step, piece, segments, {on_.model.steps[index].name, program, {}, grid});
}

}  // namespace clove::opencl
