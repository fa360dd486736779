#include "models/gemma4.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "models/builder.h"
#include "models/rope.h"

namespace clove::models {
namespace {

using steps::Combine;
using steps::Projection;
using steps::Residual;
using steps::Value;

float root(uint32_t number) { return std::sqrt(static_cast<float>(number)); }

// Each branch is normed before it joins the stream.
class Gemma4 : Builder {
 public:
  explicit Gemma4(ModelFile& file)
      : Builder(file),
        layer_width_(file.count("embedding_length_per_layer_input")),
        sharing_layers_(file.count("attention.shared_kv_layers")) {}

  steps::Model build() && {
    add_embedding(root(width_));
    if (layer_width_ != 0) add_layer_inputs();
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      layer_ = layer;
      const std::string block = block_of(layer);
      join({{add_self_attention(layer)}}, block + "post_attention_norm");
      const Value dense = add_branch("down", add_feed_forward(layer, Combine::geglu));
      if (file_.has(block + "ffn_gate_inp.weight")) {
        join({{dense, norm(block + "post_ffw_norm_1")}, {add_experts(block), norm(block + "post_ffw_norm_2")}},
             block + "post_ffw_norm");
      } else {
        join({{dense}}, block + "post_ffw_norm");
      }
      if (layer_width_ != 0) join({{add_layer_input(layer)}}, block + "post_norm");
      if (file_.has(block + "layer_output_scale.weight")) {
        std::get<Residual>(model_.steps.back().operation).scale =
            file_.vector(block + "layer_output_scale.weight", 1).front();
      }
    }
    constexpr std::string_view kCap = "final_logit_softcapping";
    return finish(file_.find<double>(kCap) == 0 ? 0 : static_cast<float>(file_.positive(kCap, 30)));
  }

 private:
  // For each layer, a stretch that mixes a second table with a projection of the first.
  void add_layer_inputs() {
    const uint64_t all = uint64_t{layer_width_} * layers_;
    if (layer_width_ % 32 != 0 || all > kLargestSize) {
      fail(
          "per-layer inputs of width {} are not supported: use a model where that is a multiple of 32, and {} at most "
          "together",
          layer_width_, kLargestSize);
    }
    layer_inputs_ = value("layer inputs", all);
    const Value projected = value("projected layer inputs", all);
    add("embed layers",
        steps::Embedding{file_.matrix("per_layer_token_embd.weight", file_.rows("token_embd.weight"), all),
                         layer_inputs_, root(layer_width_)});
    add("project layers",
        Projection{
            .input = stream_, .parts = {file_.linear("per_layer_model_proj", all, width_)}, .output = projected});
    // The projection is divided by the root of its width, which to a norm is a larger epsilon.
    const steps::RmsNorm each = {file_.vector("per_layer_proj_norm.weight", layer_width_),
                                 epsilon_ * static_cast<float>(width_)};
    add("mix layers", Residual{{{projected}}, each, 1 / std::numbers::sqrt2_v<float>, layer_inputs_});
  }

  Value add_self_attention(uint32_t layer) {
    const std::string block = block_of(layer);
    const bool windowed = file_.flag("attention.sliding_window_pattern", layer);
    steps::Attention attention = read_heads(layer, windowed ? "attention.key_length_swa" : "attention.key_length");
    const uint32_t size = attention.head_size;
    attention.window = windowed ? file_.size("attention.sliding_window") : 0;
    attention.rope =
        read_rope(file_, size,
                  windowed ? RopeKeys{true, "rope.dimension_count_swa", "rope.freq_base_swa", false} : RopeKeys{true});
    attention.norms = {file_.vector(block + "attn_q_norm.weight", size), {}, epsilon_, true};

    const uint64_t queries = uint64_t{attention.heads} * size;
    std::vector<steps::Linear> parts = {file_.linear(block + "attn_q", queries, width_)};
    std::optional<size_t>& owner = cache_owners_.at(windowed ? 1 : 0);
    if (layer + sharing_layers_ < layers_) {
      const uint64_t keys = uint64_t{attention.kv_heads} * size;
      attention.norms->key_gains = file_.vector(block + "attn_k_norm.weight", size);
      attention.keys_are_values = !file_.has(block + "attn_v.weight");
      parts.push_back(file_.linear(block + "attn_k", keys, width_));
      if (!attention.keys_are_values) parts.push_back(file_.linear(block + "attn_v", keys, width_));
    } else {
      const auto* shared = owner ? &std::get<steps::Attention>(model_.steps[*owner].operation) : nullptr;
      if (shared == nullptr || shared->kv_heads != attention.kv_heads || shared->head_size != size) {
        fail("layer {} has no earlier layer whose cache it could share: {}", layer, kDamaged);
      }
      attention.cache_of = owner;
      for (const char* unused : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) file_.skip(block + unused);
    }
    add_attention(block, parts, attention);
    if (!attention.cache_of) owner = model_.steps.size() - 1;
    return add_branch("output",
                      {.input = attention.output, .parts = {file_.linear(block + "attn_output", width_, queries)}});
  }

  Value add_experts(const std::string& block) {
    steps::RmsNorm router_norm = {file_.vector(block + "ffn_gate_inp.scale", width_), epsilon_};
    for (float& gain : router_norm.gains) gain /= root(width_);
    const Experts experts = read_experts(file_, block, width_, steps::Weighing::softmax_of_chosen);
    return add_branch("experts down",
                      add_fan_out("experts", experts, router_norm, norm(block + "pre_ffw_norm_2"), Combine::geglu),
                      "experts");
  }

  Value add_layer_input(uint32_t layer) {
    const Value gated = value("gated layer input", layer_width_);
    add("layer gate", Projection{.input = stream_,
                                 .parts = {file_.linear(block_of(layer) + "inp_gate", layer_width_, width_)},
                                 .combine = Combine::geglu,
                                 .second = {{layer_inputs_, layer * layer_width_}},
                                 .output = gated});
    return add_branch("layer output",
                      {.input = gated, .parts = {file_.linear(block_of(layer) + "proj", width_, layer_width_)}});
  }

  Value add_branch(const std::string& name, Projection step, const std::string& purpose = "branch") {
    const Value output = step.output = value(purpose, width_);
    add(name, std::move(step));
    return output;
  }

  void join(std::vector<Residual::Term> terms, const std::string& norm_name) {
    add("residual", Residual{.terms = std::move(terms), .norm = norm(norm_name), .output = stream_});
  }

  uint32_t layer_width_;
  uint32_t sharing_layers_;  // the last ones, which read the caches of the last others
  Value layer_inputs_ = 0;
  std::array<std::optional<size_t>, 2> cache_owners_;  // without a window, and with
};

}  // namespace

steps::Model build_gemma4(ModelFile& file) { return Gemma4(file).build(); }

}  // namespace clove::models
