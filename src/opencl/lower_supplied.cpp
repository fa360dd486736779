// The arguments and grids here are a promise to libraries: see docs/kernel-libraries.md.
#include <algorithm>

#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::Projection;

uint32_t used_by(const Projection& step) { return step.routing ? step.routing->used : 1; }

// Of all parts.
uint32_t strips_of(const Projection& step) {
  uint32_t strips = 0;
  for (const steps::Linear& part : step.parts) strips += steps::strip_count(part.weights);
  return strips;
}

size_t sums_bytes(const Projection& step, uint32_t columns) {
  return size_t{columns} * used_by(step) * column_bytes(steps::kStripRows * strips_of(step));
}

}  // namespace

// The arena's plan leaves only so much for the sums.
bool Lowering::is_supplied(size_t index) const {
  const auto& step = std::get<Projection>(on_.model.steps[index].operation);
  const Variant& variant = variants_.of(index, role_);
  return variant.takes_supplied &&
         sums_bytes(step, std::max(columns_, steps::kWidestDecode)) <= variant.profile.largest_buffer / 4 &&
         std::ranges::all_of(step.parts, [&](const steps::Linear& part) {
           return variants_.supply().multiply(part.weights.format, step.routing.has_value(), role_) != nullptr;
         });
}

void Lowering::add_supplied(size_t index, const Projection& step) {
  Region& sums = on_.workspace.pair_values;
  sums.reserve(sums_bytes(step, room_));
  const Region& input = on_.workspace.values[step.input].encoded;
  const ValueSpace& scores = scores_of(step);
  const EncodedLayout columns(encodings_.at(index), blocks_of(on_.model.widths[step.input]));
  const uint32_t blocks = blocks_of(step.parts.front().weights.row_length);
  const uint32_t strips = strips_of(step);
  const uint32_t run_pairs = step.routing && role_ == steps::Role::prefill ? shape_of(step, 1).group_columns : 0;

  for (const Piece& piece : *on_.weights.of(index).pieces) {
    for (const Segment& segment : piece.segments) {
      const clove_multiply& entry = *variants_.supply().multiply(segment.format, step.routing.has_value(), role_);
      ProgramSpec program(entry.kernel, entry.group_size);
      program.code = {static_cast<const char*>(entry.code), entry.code_size};
      program.maker = entry.code_is_binary != 0 ? Maker::library_binary : Maker::library_source;
      const uint32_t first =
          segment.first_tile + (step.pairs_parts() && &segment != piece.segments.data() ? strips / 2 : 0);
      push({fmt::format("{} by {}", on_.model.steps[index].name, entry.kernel),
            program,
            {&piece.buffer,
             Words{static_cast<uint32_t>(segment.offset / 16), segment.tiles,
                   static_cast<uint32_t>(steps::PackedLayout(segment.format, 32 * blocks).strip_bytes() / 16), blocks},
             Words{&input, columns.size, columns.codes_at, step.fans(Fan::in) ? blocks : 0},
             Words{used_by(step), &scores.choices, &scores.order, &scores.runs},
             Words{&sums, strips, first, room_ * used_by(step)}},
            [&step, entry, run_pairs, groups = divide_up(segment.tiles, entry.group_strips)](const BatchShape& batch) {
              if (!step.routing) return Grid{divide_up(batch.columns, entry.group_columns), groups, 1};
              return Grid{run_pairs != 0 ? most_runs(step, batch.columns, run_pairs) : batch.columns * used_by(step),
                          groups, 1};
            },
            work_of(step, {&segment, 1})});
    }
  }
  add_finish_of_sums(index, step);
}

void Lowering::add_finish_of_sums(size_t index, const Projection& step) {
  const Region& sums = on_.workspace.pair_values;
  const Region& input = on_.workspace.values[step.input].encoded;
  ProgramSpec program("finish_sums", tuning().plain_group);
  define_formats(program, false);
  define_projection(index, step, {}, step.adds_to_output, program);
  const Word second = step.second ? Word(&on_.workspace.values[step.second->value].plain) : 0U;
  push_with_output(
      index, {on_.model.steps[index].name,
              program,
              {Words{&sums, strips_of(step), &scores_of(step).choices}, Words{&on_.weights.of(index).bias, &input},
               Words{second, step.second ? step.second->first / 4 : 0,
                     step.second ? 8 * blocks_of(on_.model.widths[step.second->value]) : 0}},
              quad_grid(on_.model.widths[step.output], program.group_size)});
}

}  // namespace clove::opencl
