#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "convert/json.h"
#include "gguf/writer.h"

namespace clove::convert {

struct Family {
  std::string_view architecture;  // as config.json names it
  std::string_view name;          // as GGUF names it
  bool paired_rope = false;       // GGUF rotates neighbours, where the source rotates a head's two halves
  bool any_bias = false;          // each projection may have a bias
  bool qkv_bias = false;
  bool head_norms = false;
};

struct Rope {
  float base = 0;
  std::string_view scaling;  // "linear", "yarn" or none
  float factor = 1;
  uint32_t original_context = 0;
  float attention_factor = 1;            // on top of YaRN's own
  std::vector<float> frequency_factors;  // Llama 3's: a divisor for each frequency
};

// What config.json says of a model. A family or a setting that GGUF cannot express is an Error.
struct Config {
  explicit Config(const Json& json);

  void write(gguf::Writer& writer) const;

  Family family;
  uint32_t layers;
  uint32_t width;
  uint32_t ffn_width;
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_size;
  uint32_t vocabulary;
  uint32_t context = 0;
  float norm_epsilon;
  bool tied_head;
  Rope rope;
};

}  // namespace clove::convert
