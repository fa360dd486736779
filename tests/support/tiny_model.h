// A two-layer GGUF model that a test can change before it is written.
#pragma once

#include <map>

#include "gguf/file.h"
#include "gguf/writer.h"
#include "steps/random_weights.h"
#include "support/helpers.h"

namespace clove::test {

using steps::RandomWeights;

class TinyModel {
 public:
  static constexpr uint32_t kWidth = 64;
  static constexpr uint32_t kVocabulary = 101;

  explicit TinyModel(std::string family = "llama") : family_(std::move(family)) {
    writer_.set("general.architecture", family_);
    set("block_count", 2U);
    set("context_length", 4096U);
    set("embedding_length", kWidth);
    set("feed_forward_length", kWidth);
    set("attention.head_count", 2U);
    set("attention.layer_norm_rms_epsilon", 1e-5F);
    shapes["token_embd.weight"] = {kWidth, kVocabulary};
    shapes["output_norm.weight"] = {kWidth};
    for (const char* name : {"attn_norm", "ffn_norm"}) set_in_layers(name, {kWidth});
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      set_in_layers(name, {kWidth, kWidth});
    }
  }

  // `key` is without the family's prefix.
  template <typename T>
  void set(std::string_view key, const T& value) {
    writer_.set(fmt::format("{}.{}", family_, key), value);
  }

  // An empty shape removes the tensors.
  void set_in_layers(std::string_view name, const std::vector<uint64_t>& shape) {
    for (const int layer : {0, 1}) shapes[fmt::format("blk.{}.{}.weight", layer, name)] = shape;
  }

  // Makes a "gemma4" model whole: a layer with a window, then one without. It has per-layer inputs.
  void add_gemma4_parts(uint32_t window) {
    set("attention.sliding_window", window);
    set("attention.sliding_window_pattern", std::vector{true, false});
    set("embedding_length_per_layer_input", 32U);
    shapes["per_layer_token_embd.weight"] = {kWidth, kVocabulary};
    shapes["per_layer_model_proj.weight"] = {kWidth, kWidth};
    shapes["per_layer_proj_norm.weight"] = {32};
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) set_in_layers(name, {32});
    for (const char* name : {"post_attention_norm", "post_ffw_norm", "post_norm"}) set_in_layers(name, {kWidth});
    set_in_layers("inp_gate", {kWidth, 32});
    set_in_layers("proj", {32, kWidth});
  }

  // Four experts of width 32, of which a token takes two.
  void add_experts() {
    set("expert_count", 4U);
    set("expert_used_count", 2U);
    set_in_layers("ffn_gate_inp", {kWidth, 4});
    set_in_layers("ffn_gate_up_exps", {kWidth, 64, 4});
    set_in_layers("ffn_down_exps", {32, kWidth, 4});
    if (family_ != "gemma4") {
      for (const char* name : {"ffn_gate", "ffn_up", "ffn_down"}) set_in_layers(name, {});
      return;
    }
    for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) set_in_layers(name, {kWidth});
    shapes["blk.0.ffn_gate_inp.scale"] = shapes["blk.1.ffn_gate_inp.scale"] = {kWidth};
  }

  // Once, with matrices in this format.
  const gguf::File& open(gguf::Format format = gguf::Format::q8_0) {
    for (const auto& [name, shape] : shapes) {
      if (shape.empty()) continue;
      const uint32_t rows = std::accumulate(shape.begin() + 1, shape.end(), 1U, std::multiplies());
      const steps::Matrix matrix = shape.size() == 1 ? random_.table(random_.vector(shape[0], 1, 0.5F), shape[0])
                                                     : random_.matrix(format, rows, shape[0], 2);
      writer_.add_tensor(name, matrix.format, shape, std::vector(matrix.data.begin(), matrix.data.end()));
    }
    writer_.write(folder_ / "model.gguf");
    return file_.emplace(folder_ / "model.gguf");
  }

  std::map<std::string, std::vector<uint64_t>> shapes;

 private:
  std::string family_;
  gguf::Writer writer_;
  RandomWeights random_;
  TempFolder folder_;
  std::optional<gguf::File> file_;
};

}  // namespace clove::test
