#pragma once

#include "models/model_file.h"

namespace clove::models {

// Where the families that share Llama's forward pass differ. Biases are taken wherever the file has them.
struct LlamaVariant {
  bool rope_pairs_across_halves = false;
  bool head_norms = false;
};

steps::Model build_llama(ModelFile& file, LlamaVariant variant);

}  // namespace clove::models
