#pragma once

#include "models/model_file.h"

namespace clove::models {

// The frequencies that the file asks for: its base, its factors, and linear or YaRN scaling.
steps::Rope read_rope(ModelFile& file, uint32_t head_size, bool pairs_across_halves);

}  // namespace clove::models
