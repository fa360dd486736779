#include "gguf/blocks.h"

#include <bit>
#include <cmath>

#include "base/half.h"

namespace clove::gguf {
namespace {

static_assert(std::endian::native == std::endian::little, "GGUF blocks are read in place");

void widen(const Coding& coding, const Group& group, float* values) {
  const float scale =
      coding.scaling == Scaling::exponent ? std::ldexp(1.0F, group.scale - 128) : half_to_float(group.scale);
  const float offset = half_to_float(group.offset);
  const auto codes = std::bit_cast<std::array<int8_t, kGroupValues>>(group.quads);
  for (size_t i = 0; i < kGroupValues; ++i) {
    const int level = coding.levels.has_value() ? (*coding.levels)[codes[i] & 15] : codes[i] - coding.zero_point;
    values[i] = scale * static_cast<float>(group.scale_factors[i / 16] * level) +
                offset * static_cast<float>(group.offset_factors[i / 16]);
  }
}

}  // namespace

void decode(Format format, Bytes blocks, std::span<float> values) {
  with_format(format, [&]<Format kFormat>() {
    if constexpr (is_quantized(kFormat)) {
      for (size_t g = 0; g < values.size() / kGroupValues; ++g) {
        widen(coding(kFormat), read_group<kFormat>(blocks.data(), g), &values[g * kGroupValues]);
      }
    } else if constexpr (kFormat == Format::f32) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = load<float>(&blocks[4 * i]);
    } else {
      constexpr auto kWiden = kFormat == Format::f16 ? half_to_float : bfloat_to_float;
      for (size_t i = 0; i < values.size(); ++i) values[i] = kWiden(load<uint16_t>(&blocks[2 * i]));
    }
  });
}

}  // namespace clove::gguf
