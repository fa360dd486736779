#include <cmath>

#include "convert/conversion.h"

namespace clove::convert {
namespace {

using gguf::Format;
using testing::ElementsAre;
using testing::HasSubstr;

class ConvertModel : public Conversion {
 protected:
  [[nodiscard]] const gguf::Tensor& tensor(std::string_view name) const {
    const gguf::Tensor* found = file_->find_tensor(name);
    if (found == nullptr) fail("there is no tensor {}", name);
    return *found;
  }

  [[nodiscard]] std::vector<float> values(std::string_view name) const {
    const gguf::Tensor& found = tensor(name);
    std::vector<float> result(found.shape[0] * found.shape[1]);
    gguf::decode(found.format, found.data, result);
    return result;
  }

  std::vector<float>& source(const std::string& name) { return model_.tensors.at("model.layers.0." + name).values; }
};

TEST_F(ConvertModel, KeepsShapesValuesAndSettings) {
  model_.add_to_layer("self_attn.rotary_emb.inv_freq", {4});
  convert();
  EXPECT_EQ(value<std::string_view>("general.architecture"), "llama");
  EXPECT_EQ(value<int64_t>("llama.attention.head_count_kv"), 2);
  EXPECT_EQ(value<int64_t>("llama.attention.key_length"), 8);
  EXPECT_EQ(value<int64_t>("llama.context_length"), 512);
  EXPECT_EQ(value<double>("llama.rope.freq_base"), 10000);
  EXPECT_EQ(value<double>("llama.attention.layer_norm_rms_epsilon"), 1e-5F);
  EXPECT_EQ(file_->tensor_names().size(), 12);
  EXPECT_THAT(tensor("blk.0.ffn_down.weight").shape, ElementsAre(48, 32, 1, 1));
  EXPECT_EQ(values("blk.0.ffn_gate.weight"), source("mlp.gate_proj.weight"));
  EXPECT_EQ(values("blk.0.attn_v.weight"), source("self_attn.v_proj.weight"));
  EXPECT_EQ(values("blk.0.ffn_norm.weight"), source("post_attention_layernorm.weight"));
  EXPECT_EQ(values("output.weight"), model_.tensors["lm_head.weight"].values);
}

TEST_F(ConvertModel, InterleavesTheHalvesOfLlamaHeads) {
  std::vector<float>& bias = model_.add_to_layer("self_attn.k_proj.bias", {16});
  std::iota(bias.begin(), bias.end(), 0.0F);
  convert();
  EXPECT_THAT(values("blk.0.attn_k.bias"), ElementsAre(0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15));
  EXPECT_EQ(values("blk.0.attn_q.weight")[27 * 32 + 5], source("self_attn.q_proj.weight")[29 * 32 + 5]);
  EXPECT_EQ(values("blk.0.attn_k.weight")[2 * 32 + 5], source("self_attn.k_proj.weight")[1 * 32 + 5]);
}

TEST_F(ConvertModel, ATensorOfSeveralPiecesStaysInOrder) {
  model_.config["head_dim"] = "3000";
  const std::vector<float>& queries = model_.add_to_layer("self_attn.q_proj.weight", {12000, 32});
  model_.add_to_layer("self_attn.k_proj.weight", {6000, 32});
  model_.add_to_layer("self_attn.v_proj.weight", {6000, 32});
  const std::vector<float>& outputs = model_.add_to_layer("self_attn.o_proj.weight", {32, 12000});
  convert();
  EXPECT_EQ(values("blk.0.attn_output.weight"), outputs);
  EXPECT_EQ(values("blk.0.attn_q.weight").at(size_t{11998} * 32), queries.at(size_t{10499} * 32));
}

TEST_F(ConvertModel, QwenHasBiasesOrHeadNormsAndNoInterleaving) {
  model_.config["architectures"] = R"(["Qwen3ForCausalLM"])";
  model_.add_to_layer("self_attn.q_norm.weight", {8});
  model_.add_to_layer("self_attn.k_norm.weight", {8});
  convert();
  EXPECT_EQ(value<int64_t>("qwen3.block_count"), 1);
  EXPECT_EQ(values("blk.0.attn_k_norm.weight"), source("self_attn.k_norm.weight"));
  EXPECT_EQ(values("blk.0.attn_q.weight"), source("self_attn.q_proj.weight"));

  model_ = {};
  model_.config["architectures"] = R"(["Qwen2ForCausalLM"])";
  model_.config["sliding_window"] = "64";
  model_.add_to_layer("self_attn.q_proj.bias", {32});
  model_.add_to_layer("self_attn.k_proj.bias", {16});
  model_.add_to_layer("self_attn.v_proj.bias", {16});
  convert();
  EXPECT_EQ(value<int64_t>("qwen2.context_length"), 512);
  EXPECT_EQ(values("blk.0.attn_q.bias"), source("self_attn.q_proj.bias"));
}

TEST_F(ConvertModel, MistralsWindowLimitsTheContext) {
  model_.config["architectures"] = R"(["MistralForCausalLM"])";
  model_.config["sliding_window"] = "64";
  convert();
  EXPECT_EQ(value<int64_t>("llama.context_length"), 64);
}

TEST_F(ConvertModel, ChoosesAFormatForEachTensor) {
  convert("q4_0");
  EXPECT_EQ(tensor("token_embd.weight").format, Format::q4_0);
  EXPECT_EQ(tensor("blk.0.ffn_up.weight").format, Format::q4_0);
  EXPECT_EQ(tensor("blk.0.ffn_down.weight").format, Format::f16);
  EXPECT_EQ(tensor("output_norm.weight").format, Format::f32);
  EXPECT_EQ(tensor("output.weight").format, Format::q8_0);

  model_.config["tie_word_embeddings"] = "true";
  convert("q4_0");
  EXPECT_EQ(tensor("token_embd.weight").format, Format::q8_0);
  EXPECT_EQ(file_->find_tensor("output.weight"), nullptr);
}

TEST_F(ConvertModel, WritesRopeScaling) {
  model_.config["rope_scaling"] = R"({"type": "linear", "factor": 2})";
  convert();
  EXPECT_EQ(value<std::string_view>("llama.rope.scaling.type"), "linear");
  EXPECT_EQ(value<double>("llama.rope.scaling.factor"), 2);

  model_.config["rope_scaling"] = R"({"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.0})";
  convert();
  EXPECT_EQ(value<int64_t>("llama.rope.scaling.original_context_length"), 512);
  EXPECT_EQ(value<int64_t>("llama.context_length"), 2048);
  EXPECT_NEAR(value<double>("llama.rope.scaling.attn_factor").value_or(0), 0.878249, 1e-6);

  // The four waves turn 20.4, 2.04, 0.2 and 0.02 times in the original context.
  model_.config.erase("rope_scaling");
  model_.config["rope_parameters"] = R"({"rope_type": "llama3", "rope_theta": 1e4, "factor": 8, "low_freq_factor": 1,
                                         "high_freq_factor": 4, "original_max_position_embeddings": 128})";
  convert();
  EXPECT_THAT(values("rope_freqs.weight"), ElementsAre(1, testing::FloatNear(2.3392F, 1e-4F), 8, 8));
  EXPECT_EQ(value<double>("llama.rope.scaling.factor"), std::nullopt);
}

TEST_F(ConvertModel, ReadsShardsAndJsonSavedOnWindows) {
  model_.shard();
  std::string config = "\xEF\xBB\xBF";
  for (const char letter : test::to_json(model_.config)) config += letter == '\n' ? "\r\n" : std::string(1, letter);
  model_.other_files["config.json"] = config;
  convert();
  EXPECT_EQ(values("output.weight"), model_.tensors["lm_head.weight"].values);
  EXPECT_THAT(refusal([&] { model_.other_files.erase("two.safetensors"); }), HasSubstr("two.safetensors (No such"));
  EXPECT_THAT(
      refusal(model_.other_files, "model.safetensors.index.json", R"({"weight_map": {"x": "../a.safetensors"}})"),
      HasSubstr("in the same folder"));
}

TEST_F(ConvertModel, RefusesABadConfig) {
  test::Members& config = model_.config;
  EXPECT_THAT(refusal(config, "architectures", R"(["GPT2\nModel"])"), HasSubstr("is a GPT2\\x0aModel"));
  EXPECT_THAT(refusal(config, "hidden_size", "null"), HasSubstr("'hidden_size' is missing"));
  EXPECT_THAT(refusal(config, "hidden_size", "64"),
              HasSubstr("has shape [272, 32], and config.json implies [272, 64]"));
  EXPECT_THAT(refusal(config, "num_attention_heads", "0"), HasSubstr("should be an integer from 1"));
  EXPECT_THAT(refusal(config, "num_key_value_heads", "3"), HasSubstr("a divisor"));
  EXPECT_THAT(refusal(config, "vocab_size", "18446744073709551615"), HasSubstr("'vocab_size' should be"));
  EXPECT_THAT(refusal(config, "rope_theta", "-1"), HasSubstr("a positive number"));
  EXPECT_THAT(refusal(config, "rope_scaling", R"({"type": "dynamic"})"), HasSubstr("RoPE scaling 'dynamic'"));
  EXPECT_THAT(refusal(config, "hidden_act", R"("gelu")"), HasSubstr("activation 'gelu'"));
  EXPECT_THAT(refusal(config, "quantization_config", "{}"), HasSubstr("quantized weights"));
  EXPECT_THAT(refusal(config, "oops", ""), HasSubstr("config.json is not valid JSON (parse error at line"));
  EXPECT_THAT(refusal(model_.other_files, "config.json", std::string(100'000, '[') + std::string(100'000, ']')),
              HasSubstr("should be an object"));
  EXPECT_THAT(refusal(model_.other_files, "config.json", std::string(7'000'000, '[')),
              HasSubstr("more than 64 MiB or"));
  EXPECT_THAT(test::error_of([&] { convert("f16", "config.json"); }), HasSubstr("no config.json"));
}

TEST_F(ConvertModel, RefusesBadWeights) {
  EXPECT_THAT(refusal([&] { model_.tensors.erase("lm_head.weight"); }), HasSubstr("lacks tensor 'lm_head.weight'"));
  EXPECT_THAT(refusal([&] { model_.add("model.layers.1.x", {1}); }), HasSubstr("'model.layers.1.x' has no place"));
  EXPECT_THAT(refusal([&] { source("mlp.up_proj.weight")[9] = NAN; }), HasSubstr("holds the value nan"));
  EXPECT_THAT(refusal([&] { source("mlp.up_proj.weight")[9] = 1e5; }), HasSubstr("100000, which f16 cannot"));
  EXPECT_THAT(refusal([&] { source("mlp.up_proj.weight").pop_back(); }), HasSubstr("does not match its size"));

  std::string weights = test::to_safetensors(model_.tensors);
  const auto with = [&](const std::string& content) {
    return refusal(model_.other_files, "model.safetensors", content);
  };
  for (const size_t size : {size_t{3}, size_t{8}, size_t{100}, weights.size() - 1}) {
    EXPECT_THAT(with(weights.substr(0, size)), HasSubstr("model.safetensors is cut short"));
  }
  EXPECT_THAT(with("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(with(weights.replace(weights.find("F32"), 3, "I32")), HasSubstr("of type I32"));
}

TEST_F(ConvertModel, NeverWritesOverItsSource) {
  EXPECT_THAT(test::error_of([&] { convert_folder(output_.path(), kOutputTypes[0], output_ / "model.safetensors"); }),
              HasSubstr("give the output a .gguf name"));
}

}  // namespace
}  // namespace clove::convert
