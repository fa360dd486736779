#include "placement/planner.h"

#include <gmock/gmock.h>

namespace clove::test {
namespace {

using placement::Placement;
using placement::Side;
using placement::Timings;
using steps::Role;

constexpr uint64_t kMebibyte = 1 << 20;

// Four layers, each with 4 MiB of dense weights and 64 MiB of experts, between a table and a head of 4 MiB. Every
// second layer has heads of 512 and no window. No weights are read, so each matrix has only an address.
struct Planner : testing::Test {
  Planner() {
    const auto matrix = [&](uint32_t experts) {
      return steps::Matrix{gguf::Format::f32, 1024, 1024, {&addresses.at(model.steps.size()), 1}, experts};
    };
    model.steps.push_back({"embed", steps::Embedding{matrix(1)}});
    for (uint32_t layer = 0; layer < 4; ++layer) {
      model.steps.push_back({"qkv", steps::Projection{.parts = {{matrix(1)}}}, layer});
      model.steps.push_back({"attention",
                             steps::Attention{.heads = 8,
                                              .kv_heads = 1,
                                              .head_size = layer % 2 == 0 ? 256U : 512U,
                                              .window = layer % 2 == 0 ? 512U : 0},
                             layer});
      model.steps.push_back(
          {"experts", steps::Projection{.parts = {{matrix(16)}}, .routing = steps::Routing{}}, layer});
    }
    model.steps.push_back({"head", steps::Projection{.parts = {{matrix(1)}}}, 4});
  }

  [[nodiscard]] Placement plan(const std::optional<Timings>& timings = {}) const {
    return placement::plan(model, wishes, memory, timings, ignore_log);
  }
  [[nodiscard]] std::string line(const std::optional<Timings>& timings = {}) const {
    return placement::describe(model, plan(timings), {"GPU", "CPU"});
  }

  // A GPU that reads prompts five times as fast as the CPU, and decodes a little slower.
  static Timings phone() { return {.prefill = {1e-3, 5e-3}, .decode = {3e-2, 2.5e-2}}; }

  std::array<uint8_t, 16> addresses{};
  steps::Model model;
  placement::Wishes wishes;
  placement::Memory memory = {
      .device = 1000 * kMebibyte, .host = 1000 * kMebibyte, .capacity = {.context = 64, .micro_batch = 64}};
};

TEST_F(Planner, APhoneReadsPromptsOnTheGpuAndGeneratesOnTheCpu) {
  memory.shared = true;
  memory.host = 290 * kMebibyte;  // room for the weights only once
  EXPECT_EQ(line(phone()), "prompts on GPU; generation on CPU");
  EXPECT_EQ(placement::bytes_on(Side::cpu, model, plan(phone()), memory), 64 * (2 * 1024 + 2 * 2048));
}

TEST_F(Planner, TwoCopiesThatWouldNotFitAreNotMade) {
  memory.host = 100 * kMebibyte;
  EXPECT_EQ(line(phone()), "GPU");
}

TEST_F(Planner, LargeHeadsAttendOnTheCpuPastSomeDepth) {
  const Timings timings = {
      .prefill = {1e-3, 5e-3}, .decode = {2e-2, 2.5e-2}, .attention = {{512, {{9e-7, 4e-7}, 5e-4}}}};
  const Placement placed = plan(timings);
  EXPECT_EQ(placed[5].side(Role::decode, 1000), Side::gpu);
  EXPECT_EQ(placed[5].side(Role::decode, 1024), Side::cpu);
  EXPECT_EQ(placed[5].side(Role::prefill, 5000), Side::gpu);
  EXPECT_EQ(placed[2].side(Role::decode, 5000), Side::gpu);
  EXPECT_EQ(line(timings), "GPU; attention on CPU from position 1024");
}

TEST_F(Planner, EitherSideMayWinEverything) {
  EXPECT_EQ(line(Timings{{1, 9}, {1, 9}, {{512, {{1e-9, 1e-7}, 1e-4}}}}), "GPU");
  EXPECT_EQ(line(Timings{{9, 1}, {9, 1}, {{512, {{1e-6, 1e-7}, 1e-4}}}}), "CPU");
}

TEST_F(Planner, WhatIsForcedBeatsTheTimings) {
  wishes = {.decode = Side::gpu, .attention = Side::cpu};
  EXPECT_EQ(line(phone()), "prompts on GPU; generation on GPU with attention of 4 layers on CPU");
  wishes = {.decode = Side::cpu, .attention = Side::gpu};
  EXPECT_EQ(line(phone()), "prompts on GPU; generation on CPU with attention of 4 layers on GPU");
}

TEST_F(Planner, ExpertsMoveFirstAndThenLayers) {
  for (const auto& [mebibytes, expected] : {std::pair(281, "GPU"),
                                            {200, "GPU with embed, the experts of 2 layers on CPU"},
                                            {13, "GPU with all of 2 layers, embed, the experts of 2 layers on CPU"},
                                            {3, "CPU"}}) {
    memory.device = mebibytes * kMebibyte;
    EXPECT_EQ(line(), expected);
    EXPECT_LE(placement::bytes_on(Side::gpu, model, plan(), memory), memory.device);
  }
}

TEST_F(Planner, LayerCountsOverrideTheFit) {
  memory.device = 0;
  wishes = {.gpu_layers = 99, .cpu_expert_layers = 1};
  EXPECT_EQ(line(), "GPU with the experts of 1 layer on CPU");
  wishes = {.gpu_layers = 2};
  EXPECT_EQ(line(), "GPU with all of 3 layers, embed on CPU");
}

TEST_F(Planner, WhatOutgrowsTheHostIsReadFromTheFileExpertsFirst) {
  memory.device = 0;
  memory.host = 160 * kMebibyte;
  std::vector<std::string> streamed;
  const Placement placed = plan();
  for (size_t i = 0; i < placed.size(); ++i) {
    if (placed[i].streamed) streamed.push_back(model.steps[i].name);
  }
  EXPECT_THAT(streamed, testing::ElementsAre("experts", "experts"));
  EXPECT_LE(placement::bytes_on(Side::cpu, model, placed, memory), memory.host);
}

}  // namespace
}  // namespace clove::test
