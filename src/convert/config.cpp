#include "convert/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/printable.h"

namespace clove::convert {
namespace {

constexpr int64_t kMaxLayers = 1 << 12;
constexpr int64_t kMaxHeads = 1 << 12;
constexpr int64_t kMaxLength = 1 << 20;  // of a tensor's side
constexpr int64_t kMaxContext = 1 << 30;

constexpr std::array<Family, 4> kFamilies = {{
    {.architecture = "LlamaForCausalLM", .name = "llama", .paired_rope = true, .any_bias = true},
    {.architecture = "MistralForCausalLM", .name = "llama", .paired_rope = true},
    {.architecture = "Qwen2ForCausalLM", .name = "qwen2", .qkv_bias = true},
    {.architecture = "Qwen3ForCausalLM", .name = "qwen3", .head_norms = true},
}};

uint32_t count(const Json& value, int64_t most) { return static_cast<uint32_t>(value.integer(1, most)); }

[[noreturn]] void unsupported(std::string_view what) {
  fail("config.json asks for {}, which Clove cannot convert: use a GGUF release of the model", what);
}

Family find_family(const Json& json) {
  const std::vector<Json> architectures = json["architectures"].items();
  if (architectures.empty()) json["architectures"].reject("a list that names the model's class");
  const std::string_view architecture = architectures[0].text();
  const auto* family = std::ranges::find(kFamilies, architecture, &Family::architecture);
  if (family == kFamilies.end()) {
    fail("the model is a {}, which Clove cannot convert: use a Llama, Mistral, Qwen2 or Qwen3 model",
         printable(architecture));
  }
  return *family;
}

// Waves that turn often within the original context stay as they are, slow ones are stretched by `factor`, and
// those between are blended.
std::vector<float> llama3_factors(const Json& scaling, double base, uint32_t head_size) {
  const double factor = scaling["factor"].positive_number();
  const double slow = scaling["low_freq_factor"].positive_number();
  const double fast = scaling["high_freq_factor"].positive_number();
  const double context = count(scaling["original_max_position_embeddings"], kMaxContext);
  std::vector<float> factors;
  for (uint32_t i = 0; i < head_size; i += 2) {
    const double turns = context * std::pow(base, -static_cast<double>(i) / head_size) / (2 * std::numbers::pi);
    const double kept = turns <= slow ? 0 : turns >= fast ? 1 : (turns - slow) / (fast - slow);
    factors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
  }
  return factors;
}

// Readers of GGUF always apply YaRN's own magnitude, so the file holds what the model wants beyond that.
float yarn_attention_factor(const Json& scaling, double factor) {
  const auto magnitude = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  double wanted = magnitude(1);
  if (scaling["mscale"] && scaling["mscale_all_dim"]) {
    wanted = magnitude(scaling["mscale"].positive_number()) / magnitude(scaling["mscale_all_dim"].positive_number());
  }
  return static_cast<float>(scaling["attention_factor"].positive_number_or(wanted) / magnitude(1));
}

// Transformers 5 moved rope_scaling and rope_theta into rope_parameters.
Rope read_rope(const Json& json, const Family& family, uint32_t head_size) {
  const Json scaling = json["rope_scaling"].or_else(json["rope_parameters"]);
  const auto setting = [&](std::string_view key) {
    return json["rope_parameters"][key].or_else(scaling[key]).or_else(json[key]);
  };
  if (setting("partial_rotary_factor").positive_number_or(1) != 1) unsupported("RoPE on part of each head");
  Rope rope{.base = static_cast<float>(setting("rope_theta").positive_number_or(10000))};

  const std::string_view type = scaling["rope_type"].or_else(scaling["type"]).text_or("default");
  if (type == "linear") {
    rope.scaling = "linear";
    rope.factor = static_cast<float>(scaling["factor"].positive_number());
  } else if (type == "yarn") {
    if (scaling["beta_fast"].positive_number_or(32) != 32 || scaling["beta_slow"].positive_number_or(1) != 1 ||
        !scaling["truncate"].flag_or(true)) {
      unsupported("a YaRN ramp of its own");
    }
    rope.scaling = "yarn";
    rope.factor = static_cast<float>(scaling["factor"].positive_number());
    rope.original_context =
        count(setting("original_max_position_embeddings").or_else(json["max_position_embeddings"]), kMaxContext);
    rope.attention_factor = yarn_attention_factor(scaling, rope.factor);
  } else if (type == "llama3" && family.name == "llama") {
    rope.frequency_factors = llama3_factors(scaling, rope.base, head_size);
  } else if (type != "default") {
    unsupported(fmt::format("RoPE scaling '{}'", printable(type)));
  }
  return rope;
}

// These families have no sliding window in GGUF. Up to the window's length that makes no difference.
uint32_t read_context(const Json& json, const Family& family, const Rope& rope) {
  const double stretched = std::min<double>(kMaxContext, static_cast<double>(rope.original_context) * rope.factor);
  const uint32_t context =
      std::max(count(json["max_position_embeddings"], kMaxContext), static_cast<uint32_t>(stretched));
  const bool windowed = json["use_sliding_window"].flag_or(family.architecture == "MistralForCausalLM");
  return windowed && json["sliding_window"] ? std::min(context, count(json["sliding_window"], kMaxContext)) : context;
}

}  // namespace

Config::Config(const Json& json)
    : family(find_family(json)),
      layers(count(json["num_hidden_layers"], kMaxLayers)),
      width(count(json["hidden_size"], kMaxLength)),
      ffn_width(count(json["intermediate_size"], kMaxLength)),
      heads(count(json["num_attention_heads"], kMaxHeads)),
      kv_heads(json["num_key_value_heads"] ? count(json["num_key_value_heads"], heads) : heads),
      head_size(json["head_dim"] ? count(json["head_dim"], kMaxLength / heads) : width / heads),
      vocabulary(count(json["vocab_size"], kMaxLength)),
      norm_epsilon(static_cast<float>(json["rms_norm_eps"].positive_number_or(1e-6))),
      tied_head(json["tie_word_embeddings"].flag_or(false)) {
  if (heads % kv_heads != 0) json["num_key_value_heads"].reject("a divisor of num_attention_heads");
  if (head_size == 0 || head_size % 2 != 0) json["head_dim"].reject("an even number");
  if (json["quantization_config"]) unsupported("quantized weights");
  if (const std::string_view activation = json["hidden_act"].text_or("silu"); activation != "silu") {
    unsupported(fmt::format("the activation '{}'", printable(activation)));
  }
  rope = read_rope(json, family, head_size);
  context = read_context(json, family, rope);
}

void Config::write(gguf::Writer& writer) const {
  const auto set = [&](std::string_view key, auto value) { writer.set(fmt::format("{}.{}", family.name, key), value); };
  writer.set("general.architecture", family.name);
  set("block_count", layers);
  set("context_length", context);
  set("embedding_length", width);
  set("feed_forward_length", ffn_width);
  set("vocab_size", vocabulary);
  set("attention.head_count", heads);
  set("attention.head_count_kv", kv_heads);
  set("attention.key_length", head_size);
  set("attention.value_length", head_size);
  set("attention.layer_norm_rms_epsilon", norm_epsilon);
  set("rope.dimension_count", head_size);
  set("rope.freq_base", rope.base);
  if (!rope.scaling.empty()) {
    set("rope.scaling.type", rope.scaling);
    set("rope.scaling.factor", rope.factor);
  }
  if (rope.original_context != 0) set("rope.scaling.original_context_length", rope.original_context);
  if (rope.attention_factor != 1) set("rope.scaling.attn_factor", rope.attention_factor);
}

}  // namespace clove::convert
