#include "models/llama.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "models/experts.h"
#include "models/rope.h"

namespace clove::models {
namespace {

using steps::Projection;
using steps::Value;

class Llama {
 public:
  Llama(ModelFile& file, LlamaVariant variant)
      : file_(file),
        variant_(variant),
        width_(file.size("embedding_length")),
        epsilon_(static_cast<float>(file.positive("attention.layer_norm_rms_epsilon"))),
        stream_(value("stream", width_)) {}

  steps::Model build() && {
    const uint32_t vocabulary = file_.rows("token_embd.weight");
    const steps::Matrix table = file_.matrix("token_embd.weight", vocabulary, width_);
    add("embed", steps::Embedding{table, stream_});

    const uint32_t layers = file_.size("block_count");
    for (uint32_t layer = 0; layer < layers; ++layer) {
      add_attention(layer);
      model_.tail = model_.steps.size();
      if (file_.has(fmt::format("blk.{}.ffn_gate_inp.weight", layer))) {
        add_experts(layer);
      } else {
        add_feed_forward(layer);
      }
    }

    add("head", Projection{.input = stream_,
                           .norm = norm("output_norm"),
                           .parts = {file_.has("output.weight") ? file_.linear("output", vocabulary, width_)
                                                                : steps::Linear{table}},
                           .output = value("logits", vocabulary)});
    file_.require_layers_read(layers);
    return std::move(model_);
  }

 private:
  void add_attention(uint32_t layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    steps::Attention attention = read_heads(layer);
    const uint64_t queries = uint64_t{attention.heads} * attention.head_size;
    const uint64_t keys = uint64_t{attention.kv_heads} * attention.head_size;
    std::vector<steps::Linear> parts;
    if (file_.has(block + "attn_qkv.weight")) {
      parts = {file_.linear(block + "attn_qkv", queries + 2 * keys, width_)};
    } else {
      parts = {file_.linear(block + "attn_q", queries, width_), file_.linear(block + "attn_k", keys, width_),
               file_.linear(block + "attn_v", keys, width_)};
    }
    if (variant_.head_norms) {
      attention.norms = {file_.vector(block + "attn_q_norm.weight", attention.head_size),
                         file_.vector(block + "attn_k_norm.weight", attention.head_size), epsilon_};
    }
    attention.input = value("qkv", queries + 2 * keys);
    attention.output = value("heads", queries);

    add("qkv",
        Projection{.input = stream_, .norm = norm(block + "attn_norm"), .parts = parts, .output = attention.input});
    add("attention", attention);
    add("output", Projection{.input = attention.output,
                             .parts = {file_.linear(block + "attn_output", width_, queries)},
                             .adds_to_output = true,
                             .output = stream_});
  }

  void add_feed_forward(uint32_t layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    const uint32_t inner = file_.size("feed_forward_length", layer);
    const Value hidden = value("hidden", inner);
    add("gate_up", Projection{.input = stream_,
                              .norm = norm(block + "ffn_norm"),
                              .parts = {file_.linear(block + "ffn_gate", inner, width_),
                                        file_.linear(block + "ffn_up", inner, width_)},
                              .combine = steps::Combine::swiglu,
                              .output = hidden});
    add("down", Projection{.input = hidden,
                           .parts = {file_.linear(block + "ffn_down", width_, inner)},
                           .adds_to_output = true,
                           .output = stream_});
  }

  // All that reads the stream comes before anything adds to it.
  void add_experts(uint32_t layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    std::vector<std::pair<std::string, Experts>> groups = {
        {"experts", read_experts(file_, block, width_, variant_.weighing)}};
    if (variant_.shared_expert) groups.emplace_back("shared", read_shared_expert(file_, block, width_));
    const steps::RmsNorm shared_norm = norm(block + "ffn_norm");
    std::vector<steps::Step> sums;
    for (const auto& [name, experts] : groups) {
      const Value scores = value(name + " scores", experts.router.rows);
      const Value hidden = value(name + " hidden", experts.used * experts.gate.rows);
      add(name + " router",
          Projection{.input = stream_, .norm = shared_norm, .parts = {{experts.router}}, .output = scores});
      add(name + " gate_up", Projection{.input = stream_,
                                        .norm = shared_norm,
                                        .parts = {{experts.gate}, {experts.up}},
                                        .combine = steps::Combine::swiglu,
                                        .routing = {{scores, experts.used, experts.weighing, steps::Fan::out}},
                                        .output = hidden});
      sums.push_back({name + " down", Projection{.input = hidden,
                                                 .parts = {{experts.down}},
                                                 .routing = {{scores, experts.used, experts.weighing, steps::Fan::in}},
                                                 .adds_to_output = true,
                                                 .output = stream_}});
    }
    model_.steps.insert(model_.steps.end(), sums.begin(), sums.end());
  }

  steps::Attention read_heads(uint32_t layer) {
    const uint32_t heads = file_.size("attention.head_count", layer);
    const uint32_t kv_heads = file_.size("attention.head_count_kv", layer, heads);
    const uint32_t size = file_.size("attention.key_length", layer, width_ / heads);
    if (heads % kv_heads != 0) fail("{} heads cannot share {} KV heads: {}", heads, kv_heads, kDamaged);
    if (size % steps::kHeadSizeMultiple != 0 || size > steps::kLargestHeadSize || kv_heads * size % 32 != 0) {
      fail(
          "{} KV heads of size {} are not supported: use a model whose head size is a multiple of {} up to {}, and "
          "whose KV heads together have a multiple of 32",
          kv_heads, size, steps::kHeadSizeMultiple, steps::kLargestHeadSize);
    }
    return {.heads = heads,
            .kv_heads = kv_heads,
            .head_size = size,
            .rope = read_rope(file_, size, variant_.rope_pairs_across_halves),
            .score_scale = 1 / std::sqrt(static_cast<float>(size))};
  }

  steps::RmsNorm norm(const std::string& name) { return {file_.vector(name + ".weight", width_), epsilon_}; }

  // Layers use the same value for the same purpose, where their widths agree.
  Value value(const std::string& purpose, uint32_t width) {
    const auto [entry, is_new] = values_.try_emplace({purpose, width}, model_.widths.size());
    if (is_new) model_.widths.push_back(width);
    return entry->second;
  }

  template <typename Operation>
  void add(const std::string& name, Operation operation) {
    model_.steps.push_back({name, std::move(operation)});
  }

  ModelFile& file_;
  LlamaVariant variant_;
  steps::Model model_;
  std::map<std::pair<std::string, uint32_t>, Value> values_;
  uint32_t width_;
  float epsilon_;
  Value stream_;
};

}  // namespace

steps::Model build_llama(ModelFile& file, LlamaVariant variant) { return Llama(file, variant).build(); }

}  // namespace clove::models
