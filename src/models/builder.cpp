#include "models/builder.h"

#include "base/error.h"

namespace clove::models {

using steps::Projection;

std::string block_of(uint32_t layer) { return fmt::format("blk.{}.", layer); }

Builder::Builder(ModelFile& file)
    : file_(file),
      layers_(file.size("block_count")),
      width_(file.size("embedding_length")),
      epsilon_(static_cast<float>(file.positive("attention.layer_norm_rms_epsilon"))),
      stream_(value("stream", width_)) {}

steps::Value Builder::value(const std::string& purpose, uint32_t width) {
  const auto [entry, is_new] = values_.try_emplace({purpose, width}, model_.widths.size());
  if (is_new) model_.widths.push_back(width);
  return entry->second;
}

steps::Attention Builder::read_heads(uint32_t layer, std::string_view size_key) const {
  const uint32_t heads = file_.size("attention.head_count", layer);
  const uint32_t kv_heads = file_.size("attention.head_count_kv", layer, heads);
  const uint32_t size = file_.size(size_key, layer, width_ / heads);
  if (heads % kv_heads != 0) fail("{} heads cannot share {} KV heads: {}", heads, kv_heads, kDamaged);
  if (size % steps::kHeadSizeMultiple != 0 || size > steps::kLargestHeadSize || kv_heads * size % 32 != 0) {
    fail(
        "{} KV heads of size {} are not supported: use a model whose head size is a multiple of {} up to {}, and "
        "whose KV heads together have a multiple of 32",
        kv_heads, size, steps::kHeadSizeMultiple, steps::kLargestHeadSize);
  }
  return {.heads = heads, .kv_heads = kv_heads, .head_size = size};
}

void Builder::add_embedding(float scale) {
  add("embed",
      steps::Embedding{file_.matrix("token_embd.weight", file_.rows("token_embd.weight"), width_), stream_, scale});
}

void Builder::add_attention(const std::string& block, std::vector<steps::Linear> parts, steps::Attention& attention) {
  attention.input = value("qkv", attention.input_heads() * attention.head_size);
  attention.output = value("heads", attention.heads * attention.head_size);
  add("qkv",
      Projection{
          .input = stream_, .norm = norm(block + "attn_norm"), .parts = std::move(parts), .output = attention.input});
  add(attention.window == 0 ? "attention" : "window", attention);
  if (!attention.cache_of) model_.tail = model_.steps.size() + 1;
}

Projection Builder::add_feed_forward(uint32_t layer, steps::Combine combine) {
  const std::string block = block_of(layer);
  const uint32_t inner = file_.size("feed_forward_length", layer);
  const steps::Value hidden = value("hidden", inner);
  add("gate_up", Projection{.input = stream_,
                            .norm = norm(block + "ffn_norm"),
                            .parts = {file_.linear(block + "ffn_gate", inner, width_),
                                      file_.linear(block + "ffn_up", inner, width_)},
                            .combine = combine,
                            .output = hidden});
  return {.input = hidden, .parts = {file_.linear(block + "ffn_down", width_, inner)}};
}

Projection Builder::add_fan_out(const std::string& name, const Experts& experts, const steps::RmsNorm& router_norm,
                                const steps::RmsNorm& input_norm, steps::Combine combine) {
  steps::Routing routing = {value(name + " scores", experts.router.weights.rows), experts.used, experts.weighing,
                            steps::Fan::out, experts.scales};
  const steps::Value hidden = value(name + " hidden", experts.used * experts.gate.weights.rows);
  add(name + " router",
      Projection{.input = stream_, .norm = router_norm, .parts = {experts.router}, .output = routing.scores});
  add(name + " gate_up", Projection{.input = stream_,
                                    .norm = input_norm,
                                    .parts = {experts.gate, experts.up},
                                    .combine = combine,
                                    .routing = routing,
                                    .output = hidden});
  routing.fan = steps::Fan::in;
  return {.input = hidden, .parts = {experts.down}, .routing = routing};
}

steps::Model Builder::finish(float soft_cap) {
  const steps::Matrix table = std::get<steps::Embedding>(model_.steps.front().operation).table;
  layer_ = layers_;
  add("head", Projection{.input = stream_,
                         .norm = norm("output_norm"),
                         .parts = {file_.has("output.weight") ? file_.linear("output", table.rows, width_)
                                                              : steps::Linear{table}},
                         .soft_cap = soft_cap,
                         .output = value("logits", table.rows)});
  file_.require_layers_read(layers_);
  return std::move(model_);
}

}  // namespace clove::models
