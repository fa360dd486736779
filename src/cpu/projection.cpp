#include "cpu/projection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace clove::cpu {
namespace {

using steps::Fan;
using steps::Projection;

constexpr uint32_t kLongestRun = 128;  // whose sums stay in the L1 cache

void add_to(Floats& sum, const Floats& values) { std::ranges::transform(sum, values, sum.begin(), std::plus()); }

}  // namespace

// Fanning in, each choice's part of a column is an input of its own.
Inputs Projector::encode(const Projection& step) {
  const uint32_t blocks = blocks_of(step.parts.front().weights.row_length);
  const auto count = static_cast<uint32_t>(batch_.columns.size() * batch_.blocks(step.input) / blocks);
  const Floats* values = batch_.column(step.input, 0);
  Floats* normed = step.norm ? room_for(batch_.scratch, size_t{count} * blocks) : nullptr;
  const bool quantized = std::ranges::any_of(
      step.parts, [](const steps::Linear& part) { return gguf::is_quantized(part.weights.format); });
  Codes* codes = room_for(codes_, size_t{count} * round_up(blocks, kChunkBlocks));
  batch_.pool.run(count, [&](size_t index, uint32_t /*thread*/) {
    if (step.norm) batch_.normalize(*step.norm, values + index * blocks, normed + index * blocks);
    const Floats* own = (step.norm ? normed : values) + index * blocks;
    for (size_t first = 0; quantized && first < blocks; first += kChunkBlocks) {
      batch_.kernels.encode({own + first, std::min<size_t>(kChunkBlocks, blocks - first)},
                            codes + first * count + index * kChunkBlocks);
    }
  });
  return {codes, step.norm ? normed : values, count, blocks};
}

// A NaN beats every score, so that it is carried on.
void Projector::choose(const steps::Routing& routing, uint32_t column) {
  const float* scores = floats_of(batch_.column(routing.scores, column));
  ranked_.resize(batch_.model.widths[routing.scores]);
  std::iota(ranked_.begin(), ranked_.end(), 0);
  std::ranges::partial_sort(ranked_, ranked_.begin() + routing.used, {}, [&](uint32_t expert) {
    return std::pair(std::isnan(scores[expert]) ? -INFINITY : -scores[expert], expert);
  });
  const auto mass = [&](uint32_t expert) { return std::exp(scores[expert] - scores[ranked_.front()]); };
  float total = 0;
  for (size_t i = 0; i < (routing.weighing == steps::Weighing::softmax_of_all ? ranked_.size() : routing.used); ++i)
    total += mass(ranked_[i]);
  for (uint32_t rank = 0; rank < routing.used; ++rank) {
    const uint32_t expert = ranked_[rank];
    const float weight =
        routing.weighing == steps::Weighing::sigmoid ? 1 / (1 + std::exp(-scores[expert])) : mass(expert) / total;
    pairs_.push_back({expert, column, rank, routing.scales.empty() ? weight : weight * routing.scales[expert]});
  }
}

void Projector::form_runs(const Projection& step) {
  pairs_.clear();
  for (uint32_t column = 0; column < batch_.columns.size(); ++column) {
    if (step.routing) {
      choose(*step.routing, column);
    } else {
      pairs_.push_back({.column = column});
    }
  }
  std::ranges::sort(pairs_, {}, [](const Pair& pair) { return std::pair(pair.expert, pair.column); });
  runs_.clear();
  pair_inputs_.clear();
  for (uint32_t i = 0; i < pairs_.size(); ++i) {
    if (i == 0 || pairs_[i].expert != pairs_[i - 1].expert || runs_.back().count == kLongestRun)
      runs_.push_back({i, 0});
    ++runs_.back().count;
    pair_inputs_.push_back(step.fans(Fan::in) ? pairs_[i].column * step.routing->used + pairs_[i].rank
                                              : pairs_[i].column);
  }
}

void Projector::multiply(const steps::Linear& part, uint32_t strip, const Inputs& inputs, Run run, bool weighs_bias,
                         Floats* sums, ThreadScratch& own) const {
  const steps::Matrix& matrix = part.weights;
  const uint32_t expert = pairs_[run.first].expert;
  const uint8_t* const* held = weights_.strips_of(matrix);
  if (held == nullptr) steps::pack_strip(matrix.expert(expert), strip, own.strip.data());
  batch_.kernels.multiply({matrix.format, matrix.row_length},
                          held == nullptr ? own.strip.data() : held[expert * steps::strip_count(matrix) + strip],
                          inputs, {&pair_inputs_[run.first], run.count}, sums);
  if (part.bias.empty()) return;
  const float* bias = &part.bias[size_t{expert} * matrix.rows + size_t{strip} * kBlock];
  const uint32_t rows = std::min(kBlock, matrix.rows - strip * kBlock);
  for (uint32_t i = 0; i < run.count; ++i) {
    const float weight = weighs_bias ? pairs_[run.first + i].weight : 1;
    for (uint32_t row = 0; row < rows; ++row) sums[i][row] += weight * bias[row];
  }
}

void Projector::make_tile(const Projection& step, const Inputs& inputs, Run run, uint32_t tile, ThreadScratch& own) {
  const steps::Linear* part = step.parts.data();
  uint32_t strip = tile;
  for (; strip >= steps::strip_count(part->weights); ++part) strip -= steps::strip_count(part->weights);
  Floats* sums = own.sums.data();
  multiply(*part, strip, inputs, run, step.fans(Fan::in), sums, own);
  if (step.pairs_parts()) multiply(step.parts.back(), strip, inputs, run, false, sums + run.count, own);

  const size_t blocks = batch_.blocks(step.output);
  for (uint32_t i = 0; i < run.count; ++i) {
    const Pair& pair = pairs_[run.first + i];
    Floats& values = sums[i];
    if (step.combine != steps::Combine::concatenate) {
      batch_.kernels.gate(step.combine, values,
                          step.second
                              ? batch_.column(step.second->value, pair.column)[step.second->first / kBlock + tile]
                              : sums[run.count + i]);
    }
    if (step.soft_cap != 0) batch_.kernels.cap(step.soft_cap, values);
    Floats* output = batch_.column(step.output, pair.column) + tile;
    if (step.fans(Fan::in)) {
      output = &pair_values_[pair_inputs_[run.first + i] * blocks + tile];
    } else if (step.fans(Fan::out)) {
      for (float& value : values) value *= pair.weight;
      output += pair.rank * blocks / step.routing->used;
    }
    if (step.adds_to_output && !step.fans(Fan::in)) add_to(values, *output);
    *output = values;
  }
}

// Best expert first.
void Projector::add_up_experts(const Projection& step) {
  const size_t blocks = batch_.blocks(step.output);
  batch_.pool.run(batch_.columns.size(), [&](size_t column, uint32_t /*thread*/) {
    Floats* output = batch_.column(step.output, column);
    if (!step.adds_to_output) std::fill_n(output, blocks, Floats{});
    const Floats* pairs = &pair_values_[column * step.routing->used * blocks];
    for (size_t rank = 0; rank < step.routing->used; ++rank) {
      for (size_t block = 0; block < blocks; ++block) add_to(output[block], pairs[rank * blocks + block]);
    }
  });
}

void Projector::run(const Projection& step) {
  const Inputs inputs = encode(step);
  form_runs(step);
  const uint32_t tiles = batch_.blocks(step.output) / (step.fans(Fan::out) ? step.routing->used : 1);
  if (step.fans(Fan::in)) room_for(pair_values_, pairs_.size() * tiles);
  for (ThreadScratch& own : own_) {
    room_for(own.sums, size_t{2} * kLongestRun);
    for (const steps::Linear& part : step.parts) {
      if (weights_.strips_of(part.weights) == nullptr) room_for(own.strip, steps::strip_bytes(part.weights));
    }
  }
  batch_.pool.run(runs_.size() * tiles, [&](uint32_t task, uint32_t thread) {
    make_tile(step, inputs, runs_[task / tiles], task % tiles, own_[thread]);
  });
  if (step.fans(Fan::in)) add_up_experts(step);
}

}  // namespace clove::cpu
