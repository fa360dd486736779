// IEEE binary16 and bfloat16, held as their bits.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace clove {

inline float half_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000U) << 16;
  const uint32_t rest = static_cast<uint32_t>(half & 0x7FFFU) << 13;
  const bool finite = (half & 0x7C00U) != 0x7C00U;
  const uint32_t magnitude =
      finite ? std::bit_cast<uint32_t>(std::bit_cast<float>(rest) * 0x1p112F) : rest | 0x7F800000U;
  return std::bit_cast<float>(sign | magnitude);
}

// Rounds to nearest, ties to even.
inline uint16_t float_to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7E00U);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7C00U);
  // Adding 0.5 leaves a subnormal's rounded mantissa in the low bits.
  if (magnitude < 0x1p-14F) return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7FFU));
  return static_cast<uint16_t>(sign | ((bits - 0x38000000U + 0xFFFU + ((bits >> 13) & 1U)) >> 13));
}

inline float bfloat_to_float(uint16_t bfloat) { return std::bit_cast<float>(static_cast<uint32_t>(bfloat) << 16); }

}  // namespace clove
