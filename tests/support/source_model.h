// A tiny model in Hugging Face's layout, for tests of conversion.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace clove::test {

// The members of a JSON object, each value as JSON text.
using Members = std::map<std::string, std::string>;

inline std::string to_json(const Members& members) {
  std::string text;
  for (const auto& [key, value] : members) text += fmt::format("{}\n\"{}\": {}", text.empty() ? "" : ",", key, value);
  return "{" + text + "}";
}

struct SourceValues {
  std::vector<uint64_t> shape;  // row length last
  std::vector<float> values;
};

inline std::string to_safetensors(const std::map<std::string, SourceValues>& tensors) {
  Members header = {{"__metadata__", R"({"format": "pt"})"}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const size_t start = data.size();
    data.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
    header[name] = fmt::format(R"({{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
                               fmt::join(tensor.shape, ", "), start, data.size());
  }
  const std::string text = to_json(header);
  const uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text + data;
}

// A one-layer Llama with four heads of 8 values, which a test may change before it asks for the files.
struct SourceModel {
  SourceModel() {
    add("model.embed_tokens.weight", {272, 32});
    add("lm_head.weight", {272, 32});
    add("model.norm.weight", {32});
    add_to_layer("input_layernorm.weight", {32});
    add_to_layer("post_attention_layernorm.weight", {32});
    add_to_layer("self_attn.q_proj.weight", {32, 32});
    add_to_layer("self_attn.k_proj.weight", {16, 32});
    add_to_layer("self_attn.v_proj.weight", {16, 32});
    add_to_layer("self_attn.o_proj.weight", {32, 32});
    add_to_layer("mlp.gate_proj.weight", {48, 32});
    add_to_layer("mlp.up_proj.weight", {48, 32});
    add_to_layer("mlp.down_proj.weight", {32, 48});
  }

  // Random values that f16 holds exactly.
  std::vector<float>& add(const std::string& name, const std::vector<uint64_t>& shape) {
    std::vector<float> values(std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
    for (float& value : values) value = static_cast<float>(random() % 2048) / 1024 - 1;
    return (tensors[name] = {shape, values}).values;
  }

  std::vector<float>& add_to_layer(const std::string& name, const std::vector<uint64_t>& shape) {
    return add("model.layers.0." + name, shape);
  }

  // Contents by name. `other_files` come first.
  [[nodiscard]] std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> all = other_files;
    Members whole_tokenizer = tokenizer;
    whole_tokenizer["model"] = to_json(tokenizer_model);
    all.emplace("config.json", to_json(config));
    all.emplace("tokenizer.json", to_json(whole_tokenizer));
    if (!all.contains("model.safetensors.index.json")) all.emplace("model.safetensors", to_safetensors(tensors));
    return all;
  }

  // Moves the head into a second file.
  void shard() {
    auto rest = tensors;
    rest.erase("lm_head.weight");
    other_files["one.safetensors"] = to_safetensors(rest);
    other_files["two.safetensors"] = to_safetensors({*tensors.find("lm_head.weight")});
    other_files["model.safetensors.index.json"] =
        R"({"weight_map": {"model.norm.weight": "one.safetensors", "lm_head.weight": "two.safetensors"}})";
  }

  Members config = {
      {"architectures", R"(["LlamaForCausalLM"])"},
      {"num_hidden_layers", "1"},
      {"hidden_size", "32"},
      {"intermediate_size", "48"},
      {"num_attention_heads", "4"},
      {"num_key_value_heads", "2"},
      {"vocab_size", "272"},
      {"max_position_embeddings", "512"},
      {"rms_norm_eps", "1e-05"},
      {"rope_scaling", "null"},
  };
  Members tokenizer = {{"pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": false})"}};
  Members tokenizer_model = {{"type", R"("BPE")"}, {"vocab", R"({"a": 0, "b": 1, "ab": 2})"}, {"merges", R"(["a b"])"}};
  std::map<std::string, SourceValues> tensors;
  std::map<std::string, std::string> other_files;
  std::mt19937 random{3};
};

}  // namespace clove::test
