#include "models/families.h"

#include <gmock/gmock.h>

#include "support/tiny_model.h"

namespace clove::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string error_of_building(TinyModel& tiny) {
  return error_of([&] { return models::build_model(tiny.open()); });
}

std::vector<std::string> step_names(const steps::Model& model, size_t first, size_t end) {
  std::vector<std::string> names;
  for (size_t i = first; i < end; ++i) names.push_back(model.steps[i].name);
  return names;
}

steps::Rope rope_of(TinyModel& tiny) {
  return std::get<steps::Attention>(models::build_model(tiny.open()).steps[2].operation).rope;
}

TEST(Llama, ALayerIsFiveStepsAndTheTailStartsAfterTheLastAttention) {
  TinyModel tiny;
  const steps::Model model = models::build_model(tiny.open());
  EXPECT_THAT(step_names(model, 1, 6), testing::ElementsAre("qkv", "attention", "output", "gate_up", "down"));
  EXPECT_THAT(step_names(model, model.tail, model.steps.size()), testing::ElementsAre("gate_up", "down", "head"));
  EXPECT_EQ(model.vocabulary(), TinyModel::kVocabulary);
}

TEST(Llama, TakesAKeyOnceOrForEachLayerInAnyWidth) {
  TinyModel tiny;
  tiny.set("attention.head_count", std::vector<int16_t>{2, 1});
  tiny.set("block_count", uint64_t{2});
  const steps::Model model = models::build_model(tiny.open());
  EXPECT_EQ(std::get<steps::Attention>(model.steps[2].operation).head_size, 32);
  EXPECT_EQ(std::get<steps::Attention>(model.steps[7].operation).head_size, 64);
}

TEST(Llama, PassesOverVisionAndDraftTensors) {
  TinyModel tiny;
  for (const char* name : {"v.blk.0.attn_q.weight", "blk.2.attn_q.weight", "blk.1.nextn.eh_proj.weight"}) {
    tiny.shapes[name] = {32, 2};
  }
  EXPECT_EQ(models::build_model(tiny.open()).steps.size(), 12);
}

TEST(Llama, RefusesALayerTensorThatItWouldIgnore) {
  TinyModel tiny;
  tiny.shapes["blk.1.attn_sinks.weight"] = {2};
  EXPECT_THAT(error_of_building(tiny), HasSubstr("blk.1.attn_sinks.weight is no part of a llama model"));
}

TEST(Llama, NamesAWrongShape) {
  TinyModel tiny;
  tiny.shapes["blk.1.ffn_up.weight"] = {64, 96};
  EXPECT_THAT(error_of_building(tiny),
              AllOf(HasSubstr("blk.1.ffn_up.weight"), HasSubstr("[64, 96]"), HasSubstr("[64, 64]")));
}

TEST(Llama, NamesAnImpossibleSize) {
  for (const auto& [key, value] :
       {std::pair("attention.head_count", 0), {"block_count", -1}, {"embedding_length", 1 << 30}}) {
    TinyModel tiny;
    tiny.set(key, value);
    EXPECT_THAT(error_of_building(tiny), HasSubstr(fmt::format("llama.{} is {}", key, value)));
  }
}

TEST(Experts, AMergedTensorHasEachExpertsGateAndThenItsUp) {
  TinyModel tiny;
  tiny.add_experts();
  const gguf::File& file = tiny.open();
  const steps::Model model = models::build_model(file);
  EXPECT_THAT(step_names(model, 4, 7), testing::ElementsAre("experts router", "experts gate_up", "experts down"));
  const Bytes merged = file.find_tensor("blk.0.ffn_gate_up_exps.weight")->data;
  const auto& parts = std::get<steps::Projection>(model.steps[5].operation).parts;
  for (uint32_t half = 0; half < 8; ++half) {
    const Bytes rows = parts[half % 2].weights.expert(half / 2).data;
    EXPECT_EQ(rows.data(), &merged[half * merged.size() / 8]);
    EXPECT_EQ(rows.size(), merged.size() / 8);
  }
}

TEST(Experts, NamesImpossibleCounts) {
  for (const auto& [key, value, cause] : {std::tuple("expert_used_count", 5, "uses 5 of 4 experts"),
                                          {"expert_count", 5000, "5000 experts are too many"},
                                          {"expert_count", 8, "call for [64, 64, 8]"}}) {
    TinyModel tiny;
    tiny.add_experts();
    tiny.set(key, value);
    EXPECT_THAT(error_of_building(tiny), HasSubstr(cause));
  }
}

TEST(Gemma4, TheTailTakesTheLayersThatOnlyShareACache) {
  TinyModel tiny("gemma4");
  tiny.add_gemma4_parts(8);
  tiny.set("attention.sliding_window_pattern", true);
  tiny.set("attention.shared_kv_layers", 1U);
  const steps::Model model = models::build_model(tiny.open());
  EXPECT_THAT(step_names(model, model.tail - 2, model.tail), testing::ElementsAre("window", "output"));
  EXPECT_EQ(std::get<steps::Attention>(model.steps[model.tail + 8].operation).cache_of, model.tail - 2);
  std::vector<uint32_t> widths;
  for (const steps::Value value : model.values_taken_over(model.tail, model.steps.size()))
    widths.push_back(model.widths[value]);
  EXPECT_THAT(widths, testing::ElementsAre(64, 64, 64));  // the stream, the per-layer inputs and the heads' projection
}

TEST(Gemma4, NamesWhatCannotBe) {
  for (const auto& [key, value, cause] : {std::tuple("attention.shared_kv_layers", 1, "layer 1 has no earlier layer"),
                                          {"attention.shared_kv_layers", 3, "layer 0 has no earlier layer"},
                                          {"attention.sliding_window", 0, "sliding_window is 0"},
                                          {"embedding_length_per_layer_input", 40, "inputs of width 40"}}) {
    TinyModel tiny("gemma4");
    tiny.add_gemma4_parts(8);
    tiny.set(key, value);
    EXPECT_THAT(error_of_building(tiny), HasSubstr(cause));
  }
}

TEST(GptOss, EverySecondLayerHasAWindow) {
  TinyModel tiny("gpt-oss");
  tiny.add_experts();
  tiny.set("attention.sliding_window", 128U);
  tiny.set_in_layers("ffn_norm", {});
  tiny.set_in_layers("post_attention_norm", {64});
  tiny.set_in_layers("attn_sinks", {2});
  const steps::Model model = models::build_model(tiny.open());
  EXPECT_EQ(std::get<steps::Attention>(model.steps[2].operation).window, 128);
  EXPECT_EQ(std::get<steps::Attention>(model.steps[8].operation).window, 0);
}

TEST(Families, NamesAMissingTensor) {
  TinyModel tiny("qwen3");
  EXPECT_THAT(error_of_building(tiny), HasSubstr("lacks the tensor blk.0.attn_q_norm.weight"));
}

TEST(Families, AnUnknownOneListsTheKnownOnes) {
  TinyModel tiny("mamba");
  EXPECT_THAT(error_of_building(tiny), AllOf(HasSubstr("'mamba'"), HasSubstr("qwen3")));
}

TEST(Rope, YarnStretchesOnlyTheSlowPairs) {
  TinyModel plain;
  TinyModel yarn;
  yarn.set("rope.scaling.type", "yarn");
  yarn.set("rope.scaling.factor", 4.0F);
  const steps::Rope before = rope_of(plain);
  const steps::Rope after = rope_of(yarn);
  EXPECT_DOUBLE_EQ(before.frequencies[8], 0.01);
  EXPECT_DOUBLE_EQ(after.frequencies.front(), before.frequencies.front());
  EXPECT_DOUBLE_EQ(after.frequencies.back(), before.frequencies.back() / 4);
  EXPECT_FLOAT_EQ(after.magnitude, 1.1386294F);
}

TEST(Rope, AnUnknownScalingIsRefusedByName) {
  TinyModel tiny;
  tiny.set("rope.scaling.type", "longrope");
  EXPECT_THAT(error_of_building(tiny), HasSubstr("'longrope'"));
}

}  // namespace
}  // namespace clove::test
