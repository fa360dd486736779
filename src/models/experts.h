// The weights of a layer's experts, however the file stores them.
#pragma once

#include "models/model_file.h"

namespace clove::models {

struct Experts {
  steps::Linear router;
  steps::Linear gate;
  steps::Linear up;
  steps::Linear down;
  uint32_t used = 0;
  steps::Weighing weighing = steps::Weighing::softmax_of_chosen;
  std::vector<float> scales;  // of each one's result; empty for none
};

// `block` is the start of the layer's tensor names.
Experts read_experts(ModelFile& file, const std::string& block, uint32_t width, steps::Weighing weighing);

// As a group of one, which its router always chooses.
Experts read_shared_expert(ModelFile& file, const std::string& block, uint32_t width);

}  // namespace clove::models
