#pragma once

#include "models/model_file.h"

namespace clove::models {

// Where the families that share Llama's forward pass differ. Biases and experts are taken wherever the file has
// them.
struct LlamaVariant {
  bool rope_pairs_across_halves = false;
  bool head_norms = false;
  steps::Weighing weighing = steps::Weighing::softmax_of_chosen;
  bool shared_expert = false;  // that all tokens take, weighted by a sigmoid
  steps::Combine combine = steps::Combine::swiglu;
  bool sinks = false;
  uint32_t window_period = 0;                 // unless zero, only the last of each this many layers has no window
  bool norm_is_named_post_attention = false;  // of the experts' input
};

steps::Model build_llama(ModelFile& file, LlamaVariant variant);

}  // namespace clove::models
