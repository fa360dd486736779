#include <algorithm>
#include <bit>
#include <numbers>

#include "opencl/attention_shape.h"
#include "opencl/lowering.h"
#include "steps/cache_layout.h"
#include "steps/processor.h"

namespace clove::opencl {
namespace {

using steps::Attention;

bool heads_are_whole_blocks(const Attention& step) { return step.head_size % gguf::kGroupValues == 0; }

auto work_of(const Attention& step, steps::Role role) {
  return [role, &step](const BatchShape& shape) { return steps::work_of(step, role, shape.columns, shape.deepest); };
}

void define_attention(ProgramSpec& program, const Attention& step, uint32_t buffer_pages, size_t buffers) {
  constexpr float kToPowersOfTwo = std::numbers::log2e_v<float>;
  std::string each_buffer;
  for (size_t i = 0; i < buffers; ++i) each_buffer += fmt::format("X({}) ", i);
  program.define("EACH_CACHE_BUFFER(X)", each_buffer)
      .define("PAGE_POSITIONS", steps::kPagePositions)
      .define("LARGEST_CACHED", steps::kLargestCached)
      .define("LARGEST_HEAD", padded_size(step))
      .define("ATTENTION", Initializer()
                               .set("heads", step.heads)
                               .set("kv_heads", step.kv_heads)
                               .set("head_size", step.head_size)
                               .set("padded_size", padded_size(step))
                               .set("input_heads", step.input_heads())
                               .set("key_bits", steps::cache_bits(step.formats.keys))
                               .set("value_bits", steps::cache_bits(step.formats.values))
                               .set("key_rotation", steps::key_rotation(step))
                               .set("turned_pairs", step.rope.frequencies.size())
                               .set("pairs_across_halves", step.rope.pairs_across_halves)
                               .set("magnitude", step.rope.magnitude)
                               .set("normed", step.norms.has_value())
                               .set("norms_values", step.norms && step.norms->norms_values)
                               .set("epsilon", step.norms ? step.norms->epsilon : 0.0F)
                               .set("score_scale", step.score_scale * kToPowersOfTwo)
                               .set("soft_cap", step.soft_cap * kToPowersOfTwo)
                               .set("has_sinks", !step.sinks.empty())
                               .set("window", step.window)
                               .set("buffer_pages", buffer_pages));
}

void define_parts(ProgramSpec& program, HeadParts parts, uint32_t query_sets) {
  program.define("PARTS", parts.count).define("PART_BLOCKS", parts.blocks).define("QUERY_SETS", query_sets);
}

ProgramSpec splitting_program(const char* kernel, uint32_t group, const DecodeShape& shape) {
  return ProgramSpec(kernel, group)
      .define("TILE_POSITIONS", shape.tile_positions)
      .define("UNSPLIT_TILES", shape.unsplit_tiles)
      .define("MOST_SPLITS", shape.most_splits);
}

}  // namespace

// With the SOURCE_PARAMETERS of kernels/attention.cl.
Launch Lowering::attention_launch(size_t index, const Attention& step, ProgramSpec program) const {
  const StepWeights& weights = on_.weights.of(index);
  const PagePool& pool = on_.cache.pool_of(step);
  const std::deque<Buffer>& buffers = pool.buffers(step.cache_of.value_or(index));
  define_attention(program, step, pool.buffer_pages(), std::bit_ceil(buffers.size()));
  std::vector<Argument> arguments = {
      Words{&on_.workspace.columns, &on_.workspace.values[step.input].plain, &weights.gains, &weights.turns},
      Words{&pool.table(), pool.sequence_pages(), &weights.bias}};
  for (size_t i = 0; i < std::bit_ceil(buffers.size()); ++i)
    arguments.emplace_back(i < buffers.size() ? &buffers[i] : nullptr);
  return {on_.model.steps[index].name, std::move(program), std::move(arguments), {}};
}

void Lowering::add(size_t index, const Attention& step) {
  if (smallest_group(step) > tuning().largest_group) {
    throw steps::Unbuildable(index, fmt::format("heads of size {} need work-groups of {}, which {} cannot run",
                                                step.head_size, smallest_group(step), profile().name));
  }
  if (role_ == steps::Role::decode) {
    // A lone column is stored by its own attention launch. Several must see each other's keys first.
    if (columns_ > 1 && !step.cache_of) add_store(index, step);
    return add_decode_attention(index, step);
  }
  add_store(index, step);
  Launch launch =
      profile().capabilities.matrix_units ? attention_by_teams(index, step) : attention_in_floats(index, step);
  launch.arguments.emplace_back(&on_.workspace.queries);
  launch.work = work_of(step, role_);
  push_with_output(index, std::move(launch), heads_are_whole_blocks(step));
}

void Lowering::add_store_alone(size_t index) {
  step_ = index;
  add_store(index, std::get<Attention>(on_.model.steps[index].operation));
}

// In a prompt it also prepares the queries.
void Lowering::add_store(size_t index, const Attention& step) {
  const uint32_t query_heads = role_ == steps::Role::prefill ? step.heads : 0;
  on_.workspace.queries.reserve(size_t{room_} * query_heads * column_bytes(step.head_size));
  ProgramSpec program("store_cache", std::max(tuning().plain_group, smallest_group(step)));
  Launch store = attention_launch(index, step, program.define("FIRST_HEAD", step.heads - query_heads));
  store.name = "cache";
  store.arguments.emplace_back(&on_.workspace.queries);
  store.grid =
      quad_grid((query_heads + (step.cache_of ? 0 : 2 * step.kv_heads)) * padded_size(step), program.group_size);
  push(std::move(store));
}

// A batch takes one of the attention launches, which all give a column the same bits, and after splits a merge. A
// shallow one is bound by latency, so few heads share a group. A deep one is bound by memory, so many share their
// reads, and so do the columns of a draft.
void Lowering::add_decode_attention(size_t index, const Attention& step) {
  enum class Depth { unsplit, split, split_draft };
  const DecodeShape shape = decode_shape(step, columns_, profile(), tuning());
  const auto depth_of = [shape](const BatchShape& batch) {
    if (shape.splits(batch.deepest) == 1) return Depth::unsplit;
    return shape.columns > 1 && batch.consecutive && shape.splits(batch.deepest + 1 - batch.columns) > 1
               ? Depth::split_draft
               : Depth::split;
  };
  const auto add_launch = [&](Depth depth, uint32_t heads, uint32_t columns) {
    ProgramSpec program = splitting_program("attend_decode", shape.group, shape);
    program.registers = shape.registers;
    define_parts(program, shape.parts, 1);
    program.define("TILE_ON_MATRIX_UNITS", shape.on_matrix_units)
        .define("SLICE_POSITIONS", shape.slice_positions)
        .define("SHARED_VECTORS", shape.shared_vectors(heads * columns))
        .define("GROUP_HEADS", heads)
        .define("GROUP_COLUMNS", columns)
        .define("STORES", columns_ == 1)
        .define("EMITS", depth == Depth::unsplit);
    Launch launch = attention_launch(index, step, program);
    launch.arguments.emplace_back(depth == Depth::unsplit ? nullptr : &on_.workspace.split_states);
    launch.grid = [=, groups = step.heads / heads](const BatchShape& batch) {
      return depth_of(batch) == depth ? Grid{groups, divide_up(batch.columns, columns), shape.splits(batch.deepest)}
                                      : Grid{};
    };
    launch.work = work_of(step, role_);
    if (depth == Depth::unsplit) return push_with_output(index, std::move(launch), heads_are_whole_blocks(step));
    launch.program.define("NEEDS", Initializer().set("values", false));
    launch.arguments.emplace_back(Words{});
    push(std::move(launch));
  };
  add_launch(Depth::unsplit, shape.unsplit_heads, 1);
  if (shape.splits(context_ - 1) == 1) return;
  add_launch(Depth::split, shape.heads, 1);
  if (shape.columns > 1) add_launch(Depth::split_draft, shape.heads, shape.columns);

  on_.workspace.split_states.reserve(shape.state_bytes * columns_ * shape.most_splits);
  const uint32_t group = std::clamp(2 * std::bit_ceil(shape.most_splits), kSmallestGroup, tuning().plain_group);
  Launch merge = attention_launch(index, step, splitting_program("merge_splits", group, shape));
  merge.name += " merge";
  merge.arguments = {Words{&on_.workspace.columns, &on_.weights.of(index).bias}, &on_.workspace.split_states};
  merge.grid = [shape, &step](const BatchShape& batch) {
    return shape.splits(batch.deepest) > 1 ? Grid{step.heads, batch.columns, blocks_of(step.head_size)} : Grid{};
  };
  push_with_output(index, std::move(merge), heads_are_whole_blocks(step));
}

Launch Lowering::attention_in_floats(size_t index, const Attention& step) const {
  constexpr uint32_t kQueryFloats = 4096;  // that a group keeps in local memory
  const uint32_t sharers = tuning().query_sharers;
  const uint32_t queries = std::min({kQueryFloats / padded_size(step), 32U, tuning().largest_group / 2 / sharers});
  const uint32_t blocks = blocks_of(step.head_size);
  const uint32_t group_blocks = round_up(std::min(blocks, 4U), sharers);
  ProgramSpec program("attend_prefill", 2 * queries * sharers);
  program.define("SHARERS", sharers).define("OUTPUT_BLOCKS", group_blocks / sharers);
  Launch launch = attention_launch(index, step, program);
  launch.grid = [queries, heads = step.heads, parts = divide_up(blocks, group_blocks)](const BatchShape& shape) {
    return Grid{heads, divide_up(shape.columns, queries), parts};
  };
  return launch;
}

Launch Lowering::attention_by_teams(size_t index, const Attention& step) const {
  const TeamShape shape = team_shape(step, tuning());
  ProgramSpec program("attend_on_matrix_units", shape.group);
  define_parts(program, shape.parts, 2);
  program.define("MATRIX_UNITS", true);
  Launch launch = attention_launch(index, step, program);
  launch.grid = [shape, heads = step.heads](const BatchShape& batch) {
    return Grid{heads, divide_up(batch.columns, shape.columns), 1};
  };
  return launch;
}

}  // namespace clove::opencl
