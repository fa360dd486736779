#include <algorithm>
#include <bit>
#include <numbers>

#include "base/error.h"
#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

using steps::Attention;

uint32_t padded_size(const Attention& step) { return std::bit_ceil(std::max(step.head_size, 32U)); }
bool heads_are_whole_blocks(const Attention& step) { return step.head_size % gguf::kGroupValues == 0; }

// How decode attention shares out the positions, as kernels/softmax_state.cl does.
struct Splitting {
  uint32_t tile_positions;
  uint32_t unsplit_tiles;
  uint32_t most_splits;

  [[nodiscard]] uint32_t splits(uint32_t position) const {
    const uint32_t tiles = position / tile_positions + 1;
    return tiles <= unsplit_tiles ? 1 : std::min(tiles, most_splits);
  }
};

uint32_t largest_divisor(uint32_t number, uint32_t limit) {
  uint32_t divisor = std::min(number, limit);
  while (number % divisor != 0) --divisor;
  return divisor;
}

// A prefill's columns end at the deepest position, so on average they see half a batch less.
auto work_of(const Attention& step, bool prefill) {
  return [prefill, heads = step.heads, kv_heads = step.kv_heads, size = step.head_size](const BatchShape& shape) {
    const double positions = shape.deepest + 1;
    const double seen = shape.columns * (prefill ? positions - (shape.columns - 1) / 2.0 : positions);
    return Work{positions * 2 * kv_heads * size * sizeof(uint16_t), seen * 4 * heads * size};
  };
}

void define_attention(ProgramSpec& program, const Attention& step, const KvCache& cache, size_t buffers) {
  std::string each_buffer;
  for (size_t i = 0; i < std::bit_ceil(buffers); ++i) each_buffer += fmt::format("X({}) ", i);
  program.define("EACH_CACHE_BUFFER(X)", each_buffer)
      .define("PAGE_POSITIONS", steps::kPagePositions)
      .define("LARGEST_HEAD", padded_size(step))
      .define("ATTENTION", Initializer()
                               .set("heads", step.heads)
                               .set("kv_heads", step.kv_heads)
                               .set("head_size", step.head_size)
                               .set("padded_size", padded_size(step))
                               .set("turned_pairs", step.rope.frequencies.size())
                               .set("pairs_across_halves", step.rope.pairs_across_halves)
                               .set("magnitude", step.rope.magnitude)
                               .set("normed", step.norms.has_value())
                               .set("epsilon", step.norms ? step.norms->epsilon : 0.0F)
                               .set("score_scale", step.score_scale * std::numbers::log2e_v<float>)
                               .set("buffer_pages", cache.buffer_pages()));
}

}  // namespace

// With the SOURCE_PARAMETERS of kernels/attention.cl.
Launch Lowering::attention_launch(size_t index, const Attention& step, ProgramSpec program) const {
  const StepWeights& weights = on_.weights.of(index);
  const std::deque<Buffer>& buffers = on_.cache.buffers(index);
  define_attention(program, step, on_.cache, buffers.size());
  std::vector<Argument> arguments = {
      Words{&on_.workspace.columns, &on_.workspace.values[step.input].plain, &weights.gains, &weights.turns},
      Words{&on_.cache.table(), on_.cache.sequence_pages()}};
  for (size_t i = 0; i < std::bit_ceil(buffers.size()); ++i)
    arguments.emplace_back(i < buffers.size() ? &buffers[i] : nullptr);
  return {on_.model.steps[index].name, std::move(program), std::move(arguments), {}};
}

void Lowering::add(size_t index, const Attention& step) {
  constexpr uint32_t kLargestTiledHead = 128;  // past it, the sums outgrow a thread's registers
  if (role_ == steps::Role::decode) {
    // A lone column is stored by its own attention launch. Several must see each other's keys first.
    if (columns_ > 1) add_store(index, step, false);
    return add_decode_attention(index, step);
  }
  const bool on_matrix_units = on_.device.profile().capabilities.matrix_units && heads_are_whole_blocks(step) &&
                               step.head_size <= kLargestTiledHead;
  add_store(index, step, on_matrix_units);
  return on_matrix_units ? add_attention_on_matrix_units(index, step) : add_prefill_attention(index, step);
}

void Lowering::add_store(size_t index, const Attention& step, bool prepares_queries) {
  const uint32_t query_heads = prepares_queries ? step.heads : 0;
  on_.workspace.queries.reserve(size_t{columns_} * query_heads * step.head_size * sizeof(uint16_t));
  ProgramSpec program("store_cache", on_.tuning.plain_group);
  Launch store = attention_launch(index, step, program.define("FIRST_HEAD", step.heads - query_heads));
  store.name = "cache";
  store.arguments.emplace_back(&on_.workspace.queries);
  const uint32_t pairs = (query_heads + 2 * step.kv_heads) * padded_size(step) / 2;
  store.grid = [groups = divide_up(pairs, program.group_size)](const BatchShape& shape) {
    return Grid{groups, shape.columns, 1};
  };
  push(std::move(store));
}

// A batch takes either the first launch or the other two. A shallow one is bound by latency, so each head gets a
// group; a deep one by memory, so heads share their reads. Both give a column the same bits.
void Lowering::add_decode_attention(size_t index, const Attention& step) {
  const Tuning& tuning = on_.tuning;
  const uint32_t quads = padded_size(step) / 4;
  const uint32_t group = std::max(std::min(tuning.attention_group, 4 * padded_size(step)), quads);
  if (group > tuning.largest_group) {
    fail("heads of size {} need work-groups of {}, which {} cannot run: use another --device", step.head_size, group,
         on_.device.profile().name);
  }
  const uint32_t shared_heads = largest_divisor(step.heads / step.kv_heads, tuning.attention_heads);
  const uint32_t head_groups = step.heads / shared_heads;
  const uint32_t resident_groups = on_.device.profile().compute_units * std::max(tuning.unit_threads / 2 / group, 1U);
  const size_t split_bytes = size_t{step.heads} * (quads + 1) * 16;
  const uint64_t fitting_splits = on_.device.profile().largest_buffer / steps::kWidestDecode / split_bytes;
  const Splitting splitting = {group * 8 / quads, tuning.unsplit_tiles,
                               std::max(std::min<uint32_t>(resident_groups / head_groups, fitting_splits), 2U)};
  Buffer& states = on_.workspace.split_states;
  states.reserve(split_bytes * columns_ * splitting.most_splits);

  const auto program = [&](const char* kernel) {
    ProgramSpec spec(kernel, group);
    spec.registers = 128;
    return spec.define("UNSPLIT_TILES", splitting.unsplit_tiles).define("MOST_SPLITS", splitting.most_splits);
  };
  const auto attend = [&](bool emits, uint32_t heads) {
    Launch launch = attention_launch(
        index, step,
        program("attend_decode").define("GROUP_HEADS", heads).define("STORES", columns_ == 1).define("EMITS", emits));
    launch.arguments.emplace_back(emits ? nullptr : &states);
    launch.grid = [=, groups = step.heads / heads](const BatchShape& shape) {
      const uint32_t splits = splitting.splits(shape.deepest);
      return (splits == 1) == emits ? Grid{groups, shape.columns, splits} : Grid{};
    };
    launch.work = work_of(step, false);
    push_with_output(index, std::move(launch), heads_are_whole_blocks(step));
  };
  attend(true, 1);
  attend(false, shared_heads);

  Launch merge = attention_launch(index, step, program("merge_splits"));
  merge.name += " merge";
  merge.arguments = {Words{&on_.workspace.columns}, &states};
  merge.grid = [splitting, heads = step.heads](const BatchShape& shape) {
    return splitting.splits(shape.deepest) > 1 ? Grid{heads, shape.columns, 1} : Grid{};
  };
  push_with_output(index, std::move(merge), heads_are_whole_blocks(step));
}

void Lowering::add_prefill_attention(size_t index, const Attention& step) {
  constexpr uint32_t kQueryFloats = 4096;  // that a group keeps in local memory
  const uint32_t queries = std::min({kQueryFloats / padded_size(step), 32U, on_.tuning.largest_group / 2});
  const uint32_t blocks = blocks_of(step.head_size);
  const uint32_t group_blocks = std::min(blocks, 4U);
  ProgramSpec program("attend_prefill", 2 * queries);
  Launch launch = attention_launch(index, step, program.define("OUTPUT_BLOCKS", group_blocks));
  launch.grid = [queries, heads = step.heads, parts = divide_up(blocks, group_blocks)](const BatchShape& shape) {
    return Grid{heads, divide_up(shape.columns, queries), parts};
  };
  launch.work = work_of(step, true);
  push_with_output(index, std::move(launch), heads_are_whole_blocks(step));
}

void Lowering::add_attention_on_matrix_units(size_t index, const Attention& step) {
  ProgramSpec program("attend_on_matrix_units", on_.tuning.paired_matmul.group);
  program.registers = 168;  // three groups of 128 on a compute unit
  Launch launch = attention_launch(index, step, program.define("MATRIX_UNITS", true));
  launch.arguments.emplace_back(&on_.workspace.queries);
  launch.grid = [queries = program.group_size / 2, heads = step.heads](const BatchShape& shape) {
    return Grid{heads, divide_up(shape.columns, queries), 1};
  };
  launch.work = work_of(step, true);
  push_with_output(index, std::move(launch));
}

}  // namespace clove::opencl
