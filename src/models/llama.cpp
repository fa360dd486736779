#include "models/llama.h"

#include <cmath>

#include "models/builder.h"
#include "models/experts.h"
#include "models/rope.h"

namespace clove::models {
namespace {

using steps::Projection;

class Llama : Builder {
 public:
  Llama(ModelFile& file, LlamaVariant variant) : Builder(file), variant_(variant) {}

  steps::Model build() && {
    add_embedding(1);
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      layer_ = layer;
      add_to_stream("output", add_self_attention(layer));
      if (file_.has(block_of(layer) + "ffn_gate_inp.weight")) {
        add_experts(block_of(layer));
      } else {
        add_to_stream("down", add_feed_forward(layer, variant_.combine));
      }
    }
    return finish(0);
  }

 private:
  // Returns the projection of its heads.
  Projection add_self_attention(uint32_t layer) {
    const std::string block = block_of(layer);
    steps::Attention attention = read_heads(layer, "attention.key_length");
    const uint32_t size = attention.head_size;
    RopeKeys rope = {.pairs_across_halves = variant_.rope_pairs_across_halves};
    if (variant_.window_period != 0) {
      const uint32_t period = file_.size("attention.sliding_window_pattern", 0, variant_.window_period);
      if ((layer + 1) % period != 0) attention.window = file_.size("attention.sliding_window");
      if (attention.window != 0 && file_.find<double>("rope.freq_base_swa")) rope.base = "rope.freq_base_swa";
    }
    attention.rope = read_rope(file_, size, rope);
    attention.score_scale = 1 / std::sqrt(static_cast<float>(size));
    if (variant_.head_norms) {
      attention.norms = {file_.vector(block + "attn_q_norm.weight", size),
                         file_.vector(block + "attn_k_norm.weight", size), epsilon_};
    }
    if (variant_.sinks) attention.sinks = file_.vector(block + "attn_sinks.weight", attention.heads);

    const uint64_t queries = uint64_t{attention.heads} * size;
    const uint64_t keys = uint64_t{attention.kv_heads} * size;
    if (file_.has(block + "attn_qkv.weight")) {
      add_attention(block, {file_.linear(block + "attn_qkv", queries + 2 * keys, width_)}, attention);
    } else {
      add_attention(block,
                    {file_.linear(block + "attn_q", queries, width_), file_.linear(block + "attn_k", keys, width_),
                     file_.linear(block + "attn_v", keys, width_)},
                    attention);
    }
    return {.input = attention.output, .parts = {file_.linear(block + "attn_output", width_, queries)}};
  }

  // All that reads the stream comes before anything adds to it.
  void add_experts(const std::string& block) {
    std::vector<std::pair<std::string, Experts>> groups = {
        {"experts", read_experts(file_, block, width_, variant_.weighing)}};
    if (variant_.shared_expert) groups.emplace_back("shared", read_shared_expert(file_, block, width_));
    const steps::RmsNorm shared_norm =
        norm(block + (variant_.norm_is_named_post_attention ? "post_attention_norm" : "ffn_norm"));
    std::vector<std::pair<std::string, Projection>> sums;
    sums.reserve(groups.size());
    for (const auto& [name, experts] : groups) {
      sums.emplace_back(name + " down", add_fan_out(name, experts, shared_norm, shared_norm, variant_.combine));
    }
    for (const auto& [name, sum] : sums) add_to_stream(name, sum);
  }

  void add_to_stream(const std::string& name, Projection step) {
    step.adds_to_output = true;
    step.output = stream_;
    add(name, std::move(step));
  }

  LlamaVariant variant_;
};

}  // namespace

steps::Model build_llama(ModelFile& file, LlamaVariant variant) { return Llama(file, variant).build(); }

}  // namespace clove::models
