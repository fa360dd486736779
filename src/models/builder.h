// What all families do alike while they list their steps.
#pragma once

#include <map>

#include "models/experts.h"
#include "models/model_file.h"

namespace clove::models {

class Builder {
 protected:
  explicit Builder(ModelFile& file);

  // Layers use the same value for the same purpose, where their widths agree.
  steps::Value value(const std::string& purpose, uint32_t width);

  steps::RmsNorm norm(const std::string& name) { return {file_.vector(name + ".weight", width_), epsilon_}; }

  template <typename Operation>
  void add(const std::string& name, Operation operation) {
    model_.steps.push_back({name, std::move(operation), layer_});
  }

  // With only its counts and sizes. `size_key` names the head size.
  [[nodiscard]] steps::Attention read_heads(uint32_t layer, std::string_view size_key) const;

  void add_embedding(float scale);

  // Adds a projection of the normed stream, and then attention to it. The projection of the heads must follow. The tail
  // starts after that, in the last layer that writes to a cache.
  void add_attention(const std::string& block, std::vector<steps::Linear> parts, steps::Attention& attention);

  // The gate and up of a dense feed-forward network, and the projection that is to follow them, but for its output.
  steps::Projection add_feed_forward(uint32_t layer, steps::Combine combine);

  // The same for a group of experts, with their router.
  steps::Projection add_fan_out(const std::string& name, const Experts& experts, const steps::RmsNorm& router_norm,
                                const steps::RmsNorm& input_norm, steps::Combine combine);

  // Adds the head, and checks that the layers' tensors were all read.
  steps::Model finish(float soft_cap);

  ModelFile& file_;
  steps::Model model_;
  uint32_t layers_;
  uint32_t width_;
  float epsilon_;
  std::map<std::pair<std::string, uint32_t>, steps::Value> values_;
  steps::Value stream_;
  std::optional<uint32_t> layer_;  // of the steps now added
};

// How a layer's tensor names start.
std::string block_of(uint32_t layer);

}  // namespace clove::models
