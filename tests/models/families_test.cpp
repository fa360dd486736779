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
