#include <cmath>

#include "rig.h"

namespace clove::test {
namespace {

using steps::Attention;
using steps::Role;

// A small key may still round the other way than the reference's.
constexpr double kCacheNoise = 1e-4;

// Matrix units also take queries and weights in f16.
double prompt_noise() { return test_options().profile.capabilities.matrix_units ? 1e-3 : kCacheNoise; }

Attention attention(uint32_t heads, uint32_t kv_heads, uint32_t size, uint32_t turned, bool across_halves = false) {
  Attention step = {.heads = heads, .kv_heads = kv_heads, .head_size = size};
  step.rope.pairs_across_halves = across_halves;
  step.score_scale = 1 / std::sqrt(static_cast<float>(size));
  for (uint32_t i = 0; i < turned; i += 2) step.rope.frequencies.push_back(std::pow(1e4, -1.0 * i / turned));
  return step;
}

// Whether a key is so near the middle of two f16 values that a device's sine or root could round it the other way.
bool rounds_by_chance(Attention step, const std::vector<float>& input, uint32_t position) {
  const float magnitude = step.rope.magnitude;
  const auto cached = [&](float factor) {
    step.rope.magnitude = magnitude * factor;
    Rows values = {{input.begin(), input.end()}};
    steps::reference::Cache cache;
    steps::reference::run({"", step}, {0, position}, values, cache);
    return cache;
  };
  return cached(1 - 1e-6F) != cached(1 + 1e-6F);
}

opencl::BackendOptions with_context(uint32_t context, uint32_t sequences = 1) {
  opencl::BackendOptions options = test_options();
  options.capacity.context = context;
  options.capacity.sequences = sequences;
  return options;
}

struct Attending : testing::Test {
  steps::Model model_of(const Attention& step, uint32_t tokens) {
    const uint32_t width = (step.heads + 2 * step.kv_heads) * step.head_size;
    std::vector<float> inputs;
    while (inputs.size() < size_t{tokens} * width) {
      const std::vector<float> input = random.vector(width, 0, 1.3F);
      if (!rounds_by_chance(step, input, inputs.size() / width))
        inputs.insert(inputs.end(), input.begin(), input.end());
    }
    steps::Model model = model_reading(random.table(inputs, width));
    append(model, step, step.heads * step.head_size);
    return model;
  }

  // A prompt in uneven batches over several pages, and then generated tokens.
  void expect_prompt_and_reply(const Attention& step, uint32_t prompt) {
    const std::vector<steps::Column> columns = consecutive(prompt + 5);
    Rig rig(model_of(step, columns.size()), with_context(columns.size()));
    const auto first = std::span(columns).first(prompt);
    EXPECT_TRUE(is_close(rig.run(Role::prefill, first, 77), rig.expected(first), prompt_noise()));
    EXPECT_TRUE(rig.agrees(Role::decode, std::span(columns).subspan(prompt), kCacheNoise));
  }

  RandomWeights random;
};

TEST_F(Attending, SharedKeysOfSize128) { expect_prompt_and_reply(attention(8, 2, 128, 128), 200); }

TEST_F(Attending, NormedHeadsSevenToAKey) {
  Attention step = attention(7, 1, 64, 64, true);
  step.norms = {random.vector(64, 1, 0.1F), random.vector(64, 1, 0.1F), 1e-6F};
  step.rope.magnitude = 1.2F;
  expect_prompt_and_reply(step, 150);
}

TEST_F(Attending, PartlyTurnedHeadsOfSize80) { expect_prompt_and_reply(attention(2, 2, 80, 32, true), 70); }

TEST_F(Attending, HeadsOfSize96) { expect_prompt_and_reply(attention(2, 1, 96, 96), 70); }

TEST_F(Attending, HeadsOfSize256) { expect_prompt_and_reply(attention(2, 1, 256, 256), 70); }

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
  opencl::BackendOptions options = with_context(200);
  options.tuning = opencl::limit_groups(opencl::default_tuning(options.profile), 32);
  options.tuning->unsplit_tiles = 1;
  Rig rig(model_of(attention(2, 1, 32, 32), 80), options);
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(80), kCacheNoise));
}

// Deep enough to be split on any device, beside a shallow sequence whose splits are then mostly empty.
TEST_F(Attending, AColumnsBitsDependOnNeitherItsBatchNorTheBuffers) {
  constexpr uint32_t kDeep = 2200;
  const steps::Model model = model_of(attention(4, 1, 32, 32), kDeep);
  const std::vector<steps::Column> batch = {{7, kDeep, 0}, {1, 0, 1}, {8, kDeep + 1, 0}, {2, 1, 1}, {3, 2, 1}};
  opencl::BackendOptions options = with_context(kDeep + 2, 2);
  options.profile.compute_units = 2;
  Rig whole(model, options);
  options.profile.largest_buffer = 96 << 10;
  Rig split(model, options);
  EXPECT_TRUE(split.agrees(Role::prefill, consecutive(kDeep), prompt_noise()));
  whole.run(Role::prefill, consecutive(kDeep), split.backend().capacity().micro_batch);

  const Rows together = split.run(Role::decode, batch);
  EXPECT_TRUE(is_close(together, split.expected(batch), kCacheNoise));
  EXPECT_EQ(whole.run(Role::decode, batch, 1), together);
}

// The positions between the first and the last hold zeros, as a new cache does.
TEST_F(Attending, RopeIsExactAtAnyDepth) {
  Attention step = attention(1, 1, 32, 32);
  step.score_scale = 0.5F;
  const steps::Model model = model_of(step, 16);
  for (const uint32_t position : {2049, 48000, 131071}) {
    Rig rig(model, with_context(131072));
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(16), kCacheNoise));
    for (uint32_t unused = 16; unused < position; ++unused) rig.reference_cache(1)[unused].resize(64);
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(1, position), kCacheNoise)) << position;
  }
}

TEST_F(Attending, WhatLayPastATruncatedEndLeavesNoTrace) {
  std::vector<float> inputs = random.vector(size_t{60} * 96);
  std::fill(inputs.begin() + 30 * 96, inputs.end(), 1e6F);
  steps::Model model = model_reading(random.table(inputs, 96));
  append(model, attention(1, 1, 32, 32), 32);
  Rig rig(model);
  rig.run(Role::prefill, consecutive(60));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(21), prompt_noise()));
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(1, 21), kCacheNoise));
}

}  // namespace
}  // namespace clove::test
