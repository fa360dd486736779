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
};

steps::Model build_llama(ModelFile& file, LlamaVariant variant);

}  // namespace clove::models
