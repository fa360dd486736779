#pragma once

#include "models/model_file.h"

namespace clove::models {

// Where a kind of layer finds its settings.
struct RopeKeys {
  bool pairs_across_halves = false;
  std::string_view size = "rope.dimension_count";
  std::string_view base = "rope.freq_base";
  bool stretched = true;  // by the file's factors and scaling
};

// The frequencies that the file asks for: its base, its factors, and linear or YaRN scaling.
steps::Rope read_rope(ModelFile& file, uint32_t head_size, const RopeKeys& keys);

}  // namespace clove::models
