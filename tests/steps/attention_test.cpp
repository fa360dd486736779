#include <cmath>

#include "rig.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Attention;
using steps::Role;

constexpr float kDeviation = 1.3F;  // of the inputs

// A small key may still round the other way than the reference's. Matrix units take weights and queries in f16, and
// other GPUs meet quantized keys with int8 queries when they decode. A query's error grows with the scores.
double noise_of(const Attention& step, Role role) {
  const double scores = kDeviation * kDeviation * step.score_scale * std::sqrt(step.head_size);
  if (rounding().on_matrix_units) return kHalfNoise * (1 + scores);
  return rounding().int8_queries && role == Role::decode && gguf::is_quantized(step.formats.keys) ? kInt8Noise * scores
                                                                                                  : 1e-4;
}

Attention attention(uint32_t heads, uint32_t kv_heads, uint32_t size, uint32_t turned, bool across_halves = false) {
  Attention step = {.heads = heads, .kv_heads = kv_heads, .head_size = size};
  step.rope.pairs_across_halves = across_halves;
  step.score_scale = 1 / std::sqrt(static_cast<float>(size));
  for (uint32_t i = 0; i < turned; i += 2) step.rope.frequencies.push_back(std::pow(1e4, -1.0 * i / turned));
  return step;
}

// Whether a key or value is so near the middle of two that the cache holds, that f32 could round it the other way.
bool rounds_by_chance(Attention step, const std::vector<float>& input, uint32_t position) {
  const Attention exact = step;
  const auto cached = [&](float change) {
    step.rope.magnitude = exact.rope.magnitude * (1 + change);
    if (step.norms) step.norms->epsilon = exact.norms->epsilon + 2 * change;
    Rows values = {{input.begin(), input.end()}};
    if (!step.norms && gguf::is_quantized(step.formats.values)) {
      for (double& value : std::span(values[0]).last(size_t{step.kv_heads} * step.head_size)) value *= 1 + change;
    }
    steps::reference::Cache cache;
    steps::reference::run({"", step}, {0, position}, values, cache);
    return cache;
  };
  return cached(-1e-6F) != cached(1e-6F);
}

RigOptions with_context(uint32_t context, uint32_t sequences = 1) {
  RigOptions options;
  options.capacity.context = context;
  options.capacity.sequences = sequences;
  return options;
}

struct Attending : testing::Test {
  steps::Model model_of(const Attention& step, uint32_t tokens) {
    const uint32_t width = step.input_heads() * step.head_size;
    std::vector<float> inputs;
    while (inputs.size() < size_t{tokens} * width) {
      const std::vector<float> input = random.vector(width, 0, kDeviation);
      if (!rounds_by_chance(step, input, inputs.size() / width)) inputs.append_range(input);
    }
    steps::Model model = model_reading(random.table(inputs, width));
    append(model, step, step.heads * step.head_size);
    return model;
  }

  // A prompt in uneven batches over several pages, and then generated tokens.
  void expect_prompt_and_reply(const Attention& step, uint32_t prompt, uint32_t unsplit_values = 0) {
    const std::vector<steps::Column> columns = consecutive(prompt + 5);
    RigOptions options = with_context(columns.size());
    options.unsplit_values = unsplit_values;
    Rig rig(model_of(step, columns.size()), options);
    const auto first = std::span(columns).first(prompt);
    EXPECT_TRUE(is_close(rig.run(Role::prefill, first, 77), rig.expected(first), noise_of(step, Role::prefill)));
    EXPECT_TRUE(rig.agrees(Role::decode, std::span(columns).subspan(prompt), noise_of(step, Role::decode)));
  }

  RandomWeights random;
};

TEST_F(Attending, SharedKeysOfSize128) { expect_prompt_and_reply(attention(8, 2, 128, 128), 200); }

TEST_F(Attending, NormedHeadsSevenToAKey) {
  Attention step = attention(7, 1, 64, 64, true);
  step.norms = {random.vector(64, 1, 0.1F), random.vector(64, 1, 0.1F), 1e-6F};
  step.rope.magnitude = 1.2F;
  step.formats = {Format::q8_0, Format::q4_0};
  expect_prompt_and_reply(step, 150);
}

TEST_F(Attending, PartlyTurnedHeadsOfSize80) {
  Attention step = attention(2, 2, 80, 30, true);
  step.formats = {Format::f16, Format::q8_0};
  expect_prompt_and_reply(step, 70);
}

TEST_F(Attending, CappedHeadsOfSize96) {
  Attention step = attention(2, 1, 96, 96);
  step.formats = {Format::q4_0, Format::f16};
  step.soft_cap = 2;
  expect_prompt_and_reply(step, 70);
}

TEST_F(Attending, KeysOfSize512AsValues) {
  Attention step = attention(2, 1, 512, 512, true);
  step.norms = {random.vector(512, 1, 0.1F), random.vector(512, 1, 0.1F), 1e-6F, true};
  step.keys_are_values = true;
  step.formats = {Format::q8_0, Format::q8_0};
  expect_prompt_and_reply(step, 70);
}

// Each size once, while the ratio, the formats, the window and the sinks take turns.
TEST_F(Attending, EveryHeadSizeAndRatio) {
  constexpr std::array kFormats = {Format::f16, Format::q8_0, Format::q4_0};
  for (uint32_t i = full_tests() ? 0 : 4; i < (full_tests() ? 16 : 5); ++i) {
    const uint32_t ratio = (11 * i + 3) % 16 + 1;
    Attention step = attention(ratio, 1, 32 * (i + 1), 32 * (i + 1), i % 2 == 0);
    step.formats = {kFormats.at(i % 3), kFormats.at(i / 3 % 3)};
    step.window = i % 4 == 1 ? 50 : 0;
    if (i % 5 == 0) step.sinks = random.vector(ratio, 2);
    SCOPED_TRACE(step.head_size);
    expect_prompt_and_reply(step, 100, 32);
  }
}

// Most tiles, runs and splits are then wholly masked.
TEST_F(Attending, WindowsWithAndWithoutSinks) {
  for (const uint32_t window : {1, 70}) {
    Attention step = attention(8, 1, 64, 64, true);
    step.window = window;
    if (window > 1) step.sinks = random.vector(8, 2);
    expect_prompt_and_reply(step, 700, 1);
  }
}

TEST_F(Attending, AStepReadsTheCacheOfAnother) {
  Attention step = attention(2, 1, 64, 64);
  step.window = 40;
  step.formats = {Format::q8_0, Format::q8_0};
  steps::Model model = model_of(step, 100);
  step.cache_of = 1;
  step.score_scale = 0.5F;
  append(model, step, 128);
  model.tail = 2;
  Rig rig(model);
  const std::vector<steps::Column> columns = consecutive(100);
  EXPECT_TRUE(rig.agrees(Role::prefill, std::span(columns).first(97), 2 * noise_of(step, Role::prefill)));
  EXPECT_TRUE(rig.agrees(Role::decode, std::span(columns).last(3), 2 * noise_of(step, Role::decode)));
}

TEST_F(Attending, EncodesForTheNextProjection) {
  for (const uint32_t size : {32, 48}) {
    steps::Model model = model_of(attention(2, 2, size, size), 40);
    append(model, steps::Projection{.parts = {{random.matrix(gguf::Format::q8_0, 64, 2 * size)}}}, 64);
    Rig rig(model);
    const std::vector<steps::Column> columns = consecutive(40);
    EXPECT_TRUE(rig.agrees(Role::prefill, std::span(columns).first(37), kInt8Noise));
    EXPECT_TRUE(rig.agrees(Role::decode, std::span(columns).last(3), kInt8Noise));
  }
}

TEST_F(Attending, SplitsMerge) {
  RigOptions options = with_context(200);
  options.largest_group = 32;
  options.unsplit_values = 1;
  const Attention step = attention(2, 1, 32, 32);
  Rig rig(model_of(step, 80), options);
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(80), noise_of(step, Role::decode)));
}

// Deep enough to be split on any device, beside a shallow sequence whose splits are then mostly empty.
TEST_F(Attending, AColumnsBitsDependOnNeitherItsBatchNorTheBuffers) {
  constexpr uint32_t kDeep = 2200;
  Attention step = attention(4, 1, 32, 32);
  step.formats.values = Format::q8_0;
  step.sinks = random.vector(4, 2);
  const steps::Model model = model_of(step, kDeep);
  const std::vector<steps::Column> batch = {{7, kDeep, 0}, {1, 0, 1}, {8, kDeep + 1, 0}, {2, 1, 1}, {3, 2, 1}};
  RigOptions options = with_context(kDeep + 2, 2);
  options.compute_units = 2;
  Rig whole(model, options);
  options.largest_buffer = 96 << 10;
  Rig split(model, options);
  EXPECT_TRUE(split.agrees(Role::prefill, consecutive(kDeep), noise_of(step, Role::prefill)));
  whole.run(Role::prefill, consecutive(kDeep), split.backend().capacity().micro_batch);

  const Rows together = split.run(Role::decode, batch);
  EXPECT_TRUE(is_close(together, split.expected(batch), noise_of(step, Role::decode)));
  EXPECT_EQ(whole.run(Role::decode, batch, 1), together);
}

// Drafts of five straddle the ends of tiles, where the count of splits changes.
TEST_F(Attending, ADraftHasTheBitsOfItsTokensAlone) {
  RigOptions options = with_context(600);
  options.unsplit_values = 1;
  Attention step = attention(2, 1, 32, 32);
  step.formats.keys = Format::q8_0;
  Rig rig(model_of(step, 600), options);
  EXPECT_EQ(rig.run(Role::decode, consecutive(600), 5), rig.run(Role::decode, consecutive(600), 1));
}

// The positions between the first and the last hold zeros, as a new cache does.
TEST_F(Attending, RopeIsExactAtAnyDepth) {
  Attention step = attention(1, 1, 32, 32);
  step.score_scale = 0.5F;
  const steps::Model model = model_of(step, 16);
  for (const uint32_t position : {2049, 48000, 131071}) {
    Rig rig(model, with_context(131072));
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(16), noise_of(step, Role::decode)));
    for (uint32_t unused = 16; unused < position; ++unused) rig.reference_cache(1)[unused].resize(64);
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(1, position), noise_of(step, Role::decode))) << position;
  }
}

// The pages of one prompt stand at every depth, so that all of a deep cache has weight. Each counts in the reference.
TEST_F(Attending, ReachesADepthOf131072) {
  constexpr uint32_t kPrompt = 3 * steps::kPagePositions;
  constexpr uint32_t kPages = 131072 / steps::kPagePositions;
  Attention step = attention(2, 1, 32, 0);
  step.formats = {Format::q4_0, Format::q8_0};
  Rig rig(model_of(step, kPrompt), with_context(131072));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(kPrompt), noise_of(step, Role::prefill)));
  std::mt19937 choices;
  steps::reference::Cache& cache = rig.reference_cache(1);
  for (uint32_t index = 3; index < kPages - 1; ++index) {
    const uint32_t copied = choices() % 3;
    rig.backend().map_page(steps::Pool::whole, 0, index, kPages - 1 - copied);
    for (uint32_t i = 0; i < steps::kPagePositions; ++i)
      cache[index * steps::kPagePositions + i] = cache[copied * steps::kPagePositions + i];
  }
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(20, 131072 - 64), noise_of(step, Role::prefill)));
  const std::vector<steps::Column> last = consecutive(44, 131072 - 44);
  EXPECT_TRUE(rig.agrees(Role::decode, last, noise_of(step, Role::decode)));
}

TEST_F(Attending, WhatLayPastATruncatedEndLeavesNoTrace) {
  std::vector<float> inputs = random.vector(size_t{60} * 96);
  std::fill(inputs.begin() + 30 * 96, inputs.end(), 1e6F);
  steps::Model model = model_reading(random.table(inputs, 96));
  const Attention step = attention(1, 1, 32, 32);
  append(model, step, 32);
  Rig rig(model);
  rig.run(Role::prefill, consecutive(60));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(21), noise_of(step, Role::prefill)));
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(1, 21), noise_of(step, Role::decode)));
}

}  // namespace
}  // namespace clove::test
