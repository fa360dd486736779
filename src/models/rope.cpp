#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/printable.h"

namespace clove::models {
namespace {

// The factor by which the context was stretched. Files write 0 for none.
double stretch(const ModelFile& file) {
  for (const std::string_view key : {"rope.scaling.factor", "rope.scale_linear"}) {
    if (file.find<double>(key).value_or(0) != 0) return file.positive(key);
  }
  return 1;
}

// YaRN leaves alone the pairs that turn more than 32 times over the original context, stretches those that turn
// less than once, and blends between them.
void apply_yarn(const ModelFile& file, double base, steps::Rope& rope) {
  const double factor = stretch(file);
  const double context = file.size("rope.scaling.original_context_length", 0, file.size("context_length"));
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(context / (times * 2 * std::numbers::pi)) / std::log(base);
  };
  const double first = std::max(std::floor(pair_that_turns(32)), 0.0);
  const double last = std::min(std::ceil(pair_that_turns(1)), 2 * pairs - 1);
  for (size_t i = 0; i < rope.frequencies.size(); ++i) {
    const double share = std::clamp((static_cast<double>(i) - first) / std::max(last - first, 0.001), 0.0, 1.0);
    rope.frequencies[i] *= std::lerp(1.0, 1 / factor, share);
  }
  rope.magnitude *= static_cast<float>(1 + 0.1 * std::log(std::max(factor, 1.0)));
}

}  // namespace

steps::Rope read_rope(ModelFile& file, uint32_t head_size, const RopeKeys& keys) {
  const uint32_t size = file.size(keys.size, 0, head_size);
  if (size > head_size || size % 2 != 0) fail("RoPE turns {} values of heads of {}: {}", size, head_size, kDamaged);
  const double base = file.positive(keys.base, 10000);
  const std::string factors_name = "rope_freqs.weight";
  const std::vector<float> factors =
      keys.stretched && file.has(factors_name) ? file.vector(factors_name, size / 2) : std::vector(size / 2, 1.0F);

  steps::Rope rope = {{}, keys.pairs_across_halves, static_cast<float>(file.positive("rope.scaling.attn_factor", 1))};
  for (uint32_t i = 0; i < size / 2; ++i) rope.frequencies.push_back(std::pow(base, -2.0 * i / size) / factors[i]);

  const std::string_view scaling =
      !keys.stretched ? "none" : file.find<std::string_view>("rope.scaling.type").value_or("linear");
  if (scaling == "yarn") {
    apply_yarn(file, base, rope);
  } else if (scaling == "linear") {
    for (double& frequency : rope.frequencies) frequency /= stretch(file);
  } else if (scaling != "none") {
    fail("RoPE scaling '{}' is not supported: use a model with linear, YaRN or no scaling", printable(scaling));
  }
  if (!std::ranges::all_of(rope.frequencies, [](double frequency) { return std::isfinite(frequency); })) {
    fail("RoPE's frequencies are not finite: {}", kDamaged);
  }
  return rope;
}

}  // namespace clove::models
