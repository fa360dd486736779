#include "cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/heads.h"

namespace clove::cpu {
namespace {

using steps::Attention;

constexpr uint32_t kSplitPositions = 256;
constexpr uint32_t kMostBlocks = steps::kLargestHeadSize / kBlock;

}  // namespace

// Most layers turn alike, so a batch works each kind out once.
const std::complex<float>* Attender::turns_for(const steps::Rope& rope) {
  for (const auto& [known, turns] : turns_) {
    if (known->frequencies == rope.frequencies && known->magnitude == rope.magnitude) return turns.data();
  }
  std::vector<std::complex<float>>& turns = turns_.emplace_back(&rope, 0).second;
  const std::vector<uint64_t> fractions = steps::turns_of(rope);
  for (const steps::Column& column : batch_.columns) {
    for (const uint64_t fraction : fractions) {
      const auto phase = static_cast<double>(static_cast<int64_t>(fraction * column.position));
      turns.emplace_back(std::polar<double>(rope.magnitude, phase * std::numbers::pi * 0x1p-63));
    }
  }
  return turns.data();
}

// Neighbouring positions share cache lines, so a task takes several columns of one KV head.
void Attender::prepare(size_t owner, const Attention& step) {
  const size_t blocks = blocks_of(step.head_size);
  const std::complex<float>* turns = turns_for(step.rope);
  const auto columns = static_cast<uint32_t>(batch_.columns.size());
  Floats* queries = room_for(queries_, columns * blocks * step.heads);
  const uint32_t sharing = step.heads / step.kv_heads;
  batch_.pool.run(size_t{divide_up(columns, steps::kRunPositions)} * step.kv_heads,
                  [&](uint32_t task, uint32_t /*thread*/) {
                    const uint32_t kv_head = task % step.kv_heads;
                    const uint32_t first = task / step.kv_heads * steps::kRunPositions;
                    std::array<Floats, kMostBlocks> storage;  // NOLINT(*-member-init): written before it is read
                    const std::span own(storage.data(), blocks);
                    for (size_t index = first; index < std::min(first + steps::kRunPositions, columns); ++index) {
                      const auto prepare = [&](uint32_t head, std::span<Floats> to) {
                        prepare_head(step, batch_.kernels, floats_of(batch_.column(step.input, index)), head,
                                     turns + index * step.rope.frequencies.size(), to);
                      };
                      for (uint32_t head = kv_head * sharing; head < (kv_head + 1) * sharing; ++head)
                        prepare(head, {queries + (index * step.heads + head) * blocks, blocks});
                      if (step.cache_of) continue;
                      const steps::Column& column = batch_.columns[index];
                      uint8_t* run = cache_.run(owner, column.sequence, column.position, kv_head);
                      prepare(step.heads + kv_head, own);
                      store_head(step.formats.keys, true, own, column.position, run);
                      prepare(step.heads + step.kv_heads + kv_head, own);
                      store_head(step.formats.values, false, own, column.position,
                                 run + steps::side_bytes(steps::cache_bits(step.formats.keys), blocks));
                    }
                  });
}

// The last columns see the most, so they come first. Those that follow each other share a task, and keep their bits:
// splits end at fixed positions, and what a column does not see adds exactly nothing.
void Attender::plan(const Attention& step) {
  const bool decodes = batch_.role == steps::Role::decode;
  const uint32_t sharing = step.heads / step.kv_heads;
  const uint32_t task_heads = std::min(sharing, kMostAttendingRows);
  const uint32_t task_columns = kMostAttendingRows / task_heads;
  tasks_.clear();
  first_splits_.clear();
  size_t states = 0;
  for (auto end_column = static_cast<uint32_t>(batch_.columns.size()); end_column > 0;) {
    uint32_t columns = 1;
    while (columns < std::min(task_columns, end_column) &&
           batch_.columns[end_column - columns].follows(batch_.columns[end_column - columns - 1]))
      ++columns;
    const uint32_t end = batch_.columns[end_column - 1].position + 1;
    end_column -= columns;
    for (uint32_t head = 0; head < step.heads; head += tasks_.back().heads) {
      first_splits_.push_back(tasks_.size());
      for (uint32_t first = step.window_start(batch_.columns[end_column].position); first < end;
           first = tasks_.back().end) {
        tasks_.push_back({end_column, columns, head, std::min(task_heads, sharing - head % sharing), first,
                          decodes ? std::min(round_up(first + 1, kSplitPositions), end) : end, states});
        states += size_t{columns} * tasks_.back().heads;
      }
    }
  }
  first_splits_.push_back(tasks_.size());
  room_for(softmaxes_, states);
  room_for(batch_.scratch, states * blocks_of(step.head_size));
}

void Attender::attend(size_t owner, const Attention& step, const Task& task) {
  const uint32_t blocks = blocks_of(step.head_size);
  Attending attending = {steps::cache_bits(step.formats.keys), steps::cache_bits(step.formats.values), blocks,
                         step.soft_cap, task.columns * task.heads};
  attending.sums = &batch_.scratch[task.first_state * blocks];
  std::fill_n(attending.sums, attending.rows * blocks, Floats{});
  for (uint32_t row = 0; row < attending.rows; ++row) {
    const size_t column = task.first_column + row / task.heads;
    attending.queries[row] = &queries_[(column * step.heads + task.first_head + row % task.heads) * blocks];
    attending.firsts[row] = step.window_start(batch_.columns[column].position);
    attending.ends[row] = batch_.columns[column].position + 1;
    attending.tops[row] = kNoTop;
  }
  const uint32_t kv_head = task.first_head / (step.heads / step.kv_heads);
  for (uint32_t start = task.first - task.first % steps::kRunPositions; start < task.end;
       start += steps::kRunPositions) {
    batch_.kernels.attend(cache_.run(owner, batch_.columns[task.first_column].sequence, start, kv_head), start,
                          attending);
  }
  for (uint32_t row = 0; row < attending.rows; ++row)
    softmaxes_[task.first_state + row] = {attending.tops[row], attending.totals[row]};
}

void Attender::finish(const Attention& step, std::span<const Task> splits) {
  const Task& task = splits.front();
  const size_t blocks = blocks_of(step.head_size);
  const uint32_t rows = task.columns * task.heads;
  for (uint32_t row = 0; row < rows; ++row) {
    const size_t head = task.first_head + row % task.heads;
    float top = step.sinks.empty() ? kNoTop : step.sinks[head];
    for (const Task& split : splits) top = std::max(top, softmaxes_[split.first_state + row].top);
    float total = step.sinks.empty() ? 0 : std::exp(step.sinks[head] - top);
    std::array<Floats, kMostBlocks> sums;  // NOLINT(*-member-init): cleared as far as it is used
    std::fill_n(sums.begin(), blocks, Floats{});
    for (const Task& split : splits) {
      const Softmax& softmax = softmaxes_[split.first_state + row];
      const float weight = std::exp(softmax.top - top);
      total += weight * softmax.total;
      for (size_t block = 0; block < blocks; ++block) {
        const Floats& own = batch_.scratch[split.first_state * blocks + block * rows + row];
        for (uint32_t i = 0; i < kBlock; ++i) sums[block][i] += weight * own[slot_of(i)];
      }
    }
    const std::span values(floats_of(sums.data()), blocks * kBlock);
    if (gguf::is_quantized(step.formats.values)) spread(values, kBlock);
    float* output = floats_of(batch_.column(step.output, task.first_column + row / task.heads)) + head * step.head_size;
    std::ranges::transform(values.first(step.head_size), output,
                           [share = 1 / total](float sum) { return sum * share; });
  }
}

void Attender::run(size_t index, const Attention& step) {
  const size_t owner = step.cache_of.value_or(index);
  for (const steps::Column& column : batch_.columns) {
    const bool sees_more = batch_.role == steps::Role::decode || &column == batch_.columns.data();
    cache_.touch(owner, column.sequence, sees_more ? step.window_start(column.position) : column.position,
                 column.position);
  }
  prepare(owner, step);
  plan(step);
  batch_.pool.run(tasks_.size(), [&](uint32_t task, uint32_t /*thread*/) { attend(owner, step, tasks_[task]); });
  batch_.pool.run(first_splits_.size() - 1, [&](uint32_t i, uint32_t /*thread*/) {
    finish(step, std::span(tasks_).subspan(first_splits_[i], first_splits_[i + 1] - first_splits_[i]));
  });
}

}  // namespace clove::cpu
