#include "opencl/lowering.h"
#include "opencl/matvec_shape.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::PackedLayout;
using steps::Projection;
using steps::Role;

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
  if (!input_) add_encode(index, step.input);
  if (step.routing) on_.workspace.values[step.routing->scores].choices.reserve(size_t{room_} * step.routing->used * 8);
  if ((columns_ > 1 || is_supplied(index)) && step.fans(Fan::out)) add_routing(index, step);
  if (is_supplied(index)) return add_supplied(index, step);
  for (const Piece& piece : *on_.weights.of(index).pieces) {
    if (takes_matvec(step, role_, columns_, tuning())) {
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
  if (!takes_matvec(step, role_, columns_, tuning()) && !step.pairs_parts())
    constants.set("second", layout_of(segments.front()));
  if (step.second) {
    offsets.back() = &on_.workspace.values[step.second->value].plain;
    first_tiles.front() = step.second->first / 4;
    first_tiles.back() = 8 * blocks_of(on_.model.widths[step.second->value]);
  }
  define_projection(index, step, constants, step.adds_to_output && !(role_ == Role::prefill && step.fans(Fan::in)),
                    program);
  return {on_.model.steps[index].name,
          std::move(program),
          {&piece.buffer, offsets, first_tiles,
           Words{first_tile, tiles, &on_.weights.of(index).bias, &on_.workspace.values[step.input].encoded}},
          {},
          work_of(step, segments)};
}

void Lowering::define_projection(size_t index, const Projection& step, Initializer layouts, bool adds_to_output,
                                 ProgramSpec& program) const {
  layouts.set("input_length", on_.model.widths[step.input])
      .set("encoding", describe(encodings_.at(index)))
      .set("routing", define_routing(program, step))
      .set("normed", step.norm.has_value())
      .set("epsilon", step.norm ? step.norm->epsilon : 0.0F)
      .set("biased", !on_.weights.of(index).bias.empty())
      .set("gated", step.pairs_parts())
      .set("combine", static_cast<int>(step.combine))
      .set("soft_cap", step.soft_cap)
      .set("adds_to_output", adds_to_output);
  define_combines(program);
  program.define("PROJECTION", layouts);
}

void Lowering::attach_image(const Piece& piece) {
  if (tuning().images == 0 || piece.bytes / 16 > profile().image_texels) return;
  launches_.back().program.define("READS_IMAGE", true);
  launches_.back().arguments.emplace_back(ImageOver{&piece.buffer});
}

void Lowering::add_matvec(size_t index, const Projection& step, const Piece& piece) {
  const bool whole_tiles = step.routing || !needs_of(on_.model, step.output, index + 1, SIZE_MAX).encoded_for.empty();
  const MatvecShape shape =
      matvec_shape(step, blocks_of(on_.model.widths[step.output]), whole_tiles, columns_, profile(), tuning());
  ProgramSpec program("matvec", shape.group);
  define_matvec(program, shape);
  define_formats(program, shape.columns == columns_);
  program.define("CHOOSES", step.fans(Fan::out) && columns_ == 1);
  Launch launch = projection_launch(index, step, piece, piece.segments, program);
  const ValueSpace& scores = scores_of(step);
  launch.arguments.emplace_back(Words{&scores.plain, &scores.choices, &on_.weights.of(index).scales});
  const uint32_t shares = step.fans(Fan::out) ? step.routing->used : shape.row_parts;
  launch.grid = [columns = shape.columns, shares, tiles = piece.tiles](const BatchShape& batch) {
    return Grid{size_t{divide_up(batch.columns, columns)} * shares, tiles, 1};
  };
  push_with_output(index, std::move(launch));
  attach_image(piece);
}

MatmulShape Lowering::shape_of(const Projection& step, uint32_t tiles) const {
  return matmul_shape(step, tiles, columns_, profile(), tuning());
}

void Lowering::add_matmul(size_t index, const Projection& step, const Piece& piece, std::span<const Segment> segments) {
  const MatmulShape shape = shape_of(step, segments.front().tiles);
  const bool on_matrix_units = profile().capabilities.matrix_units;
  ProgramSpec program("matmul", shape.group);
  program.registers = shape.registers;
  define_formats(program, false);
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
  if (step.fans(Fan::in)) {
    const uint32_t width = on_.model.widths[step.output];
    on_.workspace.pair_values.reserve(size_t{room_} * step.routing->used * column_bytes(width));
    launch.program.define("NEEDS", Initializer().set("values", true));
    launch.arguments.emplace_back(Words{&on_.workspace.pair_values, 0U, 0U, blocks_of(width)});
    push(std::move(launch));
  } else {
    push_with_output(index, std::move(launch));
  }
  attach_image(piece);
}

}  // namespace clove::opencl
