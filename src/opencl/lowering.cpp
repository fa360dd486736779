#include "opencl/lowering.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "opencl/matvec_shape.h"

namespace clove::opencl {

Initializer describe(const steps::PackedLayout& layout) {
  const gguf::Coding coding = gguf::coding(layout.format);
  gguf::Levels table = coding.levels.value_or(gguf::Levels{});
  // Codes without a sign are cheaper to multiply, so a table that fits seven bits is raised to start at zero.
  const auto [lowest, highest] = std::ranges::minmax(table);
  const bool signed_codes = layout.low_words == 8 || highest - lowest > 127;
  const int raised_by = signed_codes ? 0 : -lowest;
  for (int8_t& level : table) level = static_cast<int8_t>(level + raised_by);
  const auto levels = std::bit_cast<std::array<uint32_t, 4>>(table);
  return Initializer()
      .set("format", std::to_underlying(layout.format))
      .set("quantized", gguf::is_quantized(layout.format))
      .set("bfloat", layout.format == gguf::Format::bf16)
      .set("low_words", layout.low_words)
      .set("high_words", layout.high_words)
      .set("scale_bytes", layout.scale_bytes)
      .set("shared_bytes", layout.shared_bytes)
      .set("scaling", static_cast<int>(coding.scaling))
      .set("zero_point", coding.zero_point + raised_by)
      .set("signed_codes", signed_codes)
      .set("has_levels", coding.levels.has_value())
      .set("tiny_floats", layout.format == gguf::Format::mxfp4)
      .set("levels", fmt::format("{{{}u, {}u, {}u, {}u}}", levels[0], levels[1], levels[2], levels[3]))
      .set("cells", layout.cells)
      .set("high_at", layout.high_at() / 16)
      .set("scales_at", layout.scales_at() / 16)
      .set("shared_at", layout.shared_at() / 16)
      .set("strip_size", layout.strip_bytes() / 16);
}

void define_formats(ProgramSpec& program, bool streams_weights) {
  using gguf::Scaling;
  program.define("STREAMS_WEIGHTS", streams_weights)
      .define("SCALING_SCALE_OFFSET", static_cast<int>(Scaling::scale_offset))
      .define("SCALING_EXPONENT", static_cast<int>(Scaling::exponent))
      .define("SCALING_FACTOR", static_cast<int>(Scaling::factor))
      .define("SCALING_FACTOR_OFFSET", static_cast<int>(Scaling::factor_offset))
      .define("SCALING_HALF_FACTORS", static_cast<int>(Scaling::half_factors))
      .define("SCALING_HALF_FACTORS_OFFSETS", static_cast<int>(Scaling::half_factors_offsets));
}

Initializer describe(const Encoding& encoding) {
  return Initializer()
      .set("codes", encoding.codes)
      .set("bfloats", encoding.bfloats)
      .set("floats", encoding.floats)
      .set("woven", encoding.woven);
}

Needs output_needs(const Resident& on, size_t index, size_t end) {
  const auto until = [&](size_t last) { return needs_of(on.model, on.model.steps[index].output(), index + 1, last); };
  if (end != on.model.tail || end != index + 1) return until(end);
  const Needs whole = until(on.model.steps.size());
  const auto is_here = [&](size_t reader) -> bool { return on.runs[reader]; };
  return whole.values && std::ranges::all_of(whole.encoded_for, is_here) ? whole : until(end);
}

void Lowering::add_steps(size_t first, size_t end) {
  for (size_t index = first; index < end; ++index) {
    const auto handed = encodings_.find(index);
    add_alone(index, end, handed == encodings_.end() ? std::nullopt : std::optional(handed->second));
  }
}

void Lowering::add_alone(size_t index, size_t end, const std::optional<Encoding>& input) {
  step_ = index;
  end_ = end;
  input_ = input;
  if (input) encodings_[index] = *input;
  std::visit([&](const auto& operation) { add(index, operation); }, on_.model.steps[index].operation);
}

void Lowering::push(Launch launch) {
  launch.arguments.insert(launch.arguments.begin(), &on_.workspace.arena.buffer());
  launch.program.capabilities = profile().capabilities;
  launch.program.registers = std::min(launch.program.registers, profile().registers);
  launch.step = step_;
  launch.input = input_;
  launches_.push_back(std::move(launch));
}

Encoding Lowering::encoding_for(const std::vector<size_t>& readers) const {
  Encoding encoding;
  for (const size_t reader : readers) {
    const auto& step = std::get<steps::Projection>(on_.model.steps[reader].operation);
    if (is_supplied(reader)) {
      encoding.codes = true;
      continue;
    }
    const Variant& own = variants_.of(reader, role_);
    const bool matvec = takes_matvec(step, role_, columns_, own.tuning);
    if (matvec && matvec_on_matrix_units(step, columns_, own.tuning)) {
      encoding.woven = columns_;
      continue;
    }
    bool& for_quantized = !matvec && own.profile.capabilities.matrix_units ? encoding.bfloats : encoding.codes;
    for (const steps::Linear& part : step.parts)
      (gguf::is_quantized(part.weights.format) ? for_quantized : encoding.floats) = true;
  }
  return encoding;
}

void Lowering::attach_output(Launch& launch, steps::Value value, const Needs& needs) {
  const uint32_t width = on_.model.widths[value];
  Region& values = on_.workspace.values[value].plain;
  Region& encoded = on_.workspace.values[value].encoded;
  const Encoding encoding = encoding_for(needs.encoded_for);
  const Region* gains = nullptr;
  output_ = {needs.values, encoding};
  if (needs.values) values.reserve(room_ * column_bytes(width));
  for (const size_t reader : needs.encoded_for) {
    if (const auto& norm = std::get<steps::Projection>(on_.model.steps[reader].operation).norm) {
      gains = &on_.weights.of(reader).gains;
      output_.gains = norm->gains;
    }
    encoded.reserve(room_ * encoding.bytes(blocks_of(width)));
    encodings_[reader] = encoding;
  }
  launch.program.define(
      "NEEDS",
      Initializer().set("values", needs.values).set("gains", gains != nullptr).set("encoding", describe(encoding)));
  launch.arguments.emplace_back(Words{&values, &encoded, gains != nullptr ? Word(gains) : 0U, blocks_of(width)});
}

void Lowering::push_with_output(size_t index, Launch launch, bool can_encode) {
  attach_output(launch, on_.model.steps[index].output(), output_needs(on_, index, can_encode ? end_ : 0));
  push(std::move(launch));
}

std::function<Grid(const BatchShape&)> quad_grid(uint32_t width, uint32_t group) {
  return [groups = divide_up(8 * blocks_of(width), group)](const BatchShape& shape) {
    return Grid{groups, shape.columns, 1};
  };
}

void Lowering::add_encode(size_t reader, steps::Value value) {
  const uint32_t group = tuning().plain_group;
  Launch launch = {"encode", {"encode", group}, {}, quad_grid(on_.model.widths[value], group)};
  attach_output(launch, value, {.encoded_for = needs_of(on_.model, value, reader, end_).encoded_for});
  push(std::move(launch));
}

void Lowering::add(size_t index, const steps::Embedding& step) {
  ProgramSpec program("embed", tuning().plain_group);
  define_formats(program, false);
  program.define("LAYOUT", describe(steps::PackedLayout(step.table.format, step.table.row_length)))
      .define("SCALE", step.scale);
  for (const Piece& piece : *on_.weights.of(index).pieces) {
    push_with_output(
        index, {on_.model.steps[index].name,
                program,
                {&piece.buffer, &on_.workspace.history,
                 Words{piece.first_tile, piece.first_tile + piece.tiles, &on_.workspace.columns, on_.capacity.context}},
                quad_grid(step.table.row_length, program.group_size)});
  }
}

// A decode batch waits for one group, which then takes as many threads as it can use.
void Lowering::add(size_t index, const steps::Residual& step) {
  const auto length = static_cast<uint32_t>(step.norm.gains.size());
  const uint32_t quads = 8 * blocks_of(length);
  const uint32_t largest = role_ == steps::Role::decode ? tuning().largest_group : tuning().plain_group;
  ProgramSpec program("residual", std::clamp(std::bit_ceil(quads), kSmallestGroup, largest));
  const auto epsilon = [](const steps::Residual::Term& term) {
    return Initializer::literal(term.norm ? term.norm->epsilon : 0);
  };
  program.define("THREAD_QUADS", divide_up(quads, program.group_size))
      .define("RESIDUAL", Initializer()
                              .set("length", length)
                              .set("two_terms", step.terms.size() == 2)
                              .set("epsilons", fmt::format("{{{}, {}, {}}}", Initializer::literal(step.norm.epsilon),
                                                           epsilon(step.terms.front()), epsilon(step.terms.back()))));
  const std::deque<ValueSpace>& values = on_.workspace.values;
  push_with_output(index, {on_.model.steps[index].name,
                           program,
                           {Words{&values[step.terms.front().value].plain, &values[step.terms.back().value].plain,
                                  &on_.weights.of(index).gains, std::bit_cast<uint32_t>(step.scale)}},
                           [stretches = on_.model.widths[step.output] / length](const BatchShape& shape) {
                             return Grid{stretches, shape.columns, 1};
                           }});
}

}  // namespace clove::opencl
