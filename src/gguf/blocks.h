// The decoder of each quantized format. All of them yield the same thing, a Group, from which both the plain
// values and the packed layouts are made.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "gguf/format.h"

namespace clove::gguf {

inline constexpr uint32_t kGroupValues = 32;

// 32 consecutive values. In half h of them, a value is
//   scale * scale_factors[h] * level(code) + offset * offset_factors[h].
struct Group {
  std::array<uint32_t, 8> quads{};  // the codes, a byte each
  uint16_t scale = 0;               // f16; with Scaling::exponent, 2^(scale - 128)
  uint16_t offset = 0;              // f16
  std::array<int8_t, 2> scale_factors = {1, 1};
  std::array<int8_t, 2> offset_factors = {1, 1};
};

// Which fields of a Group a format uses. Where there are factors, eight groups share one scale and offset.
enum class Scaling { scale, scale_offset, exponent, factor, factor_offset, half_factors, half_factors_offsets };

using Levels = std::array<int8_t, 16>;
inline constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
inline constexpr Levels kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};  // E2M1, doubled

// level(code) is levels[code] where there is a table, and otherwise int8(code) - zero_point.
struct Coding {
  uint32_t bits = 0;
  int32_t zero_point = 0;
  Scaling scaling = Scaling::scale;
  std::optional<Levels> levels;
};

constexpr bool is_quantized(Format format) { return info(format).block_values > 1; }

// Of a quantized format.
constexpr Coding coding(Format format) {
  switch (format) {
    case Format::q4_0: return {4, 8, Scaling::scale};
    case Format::q4_1: return {4, 0, Scaling::scale_offset};
    case Format::q5_0: return {5, 16, Scaling::scale};
    case Format::q5_1: return {5, 0, Scaling::scale_offset};
    case Format::q8_0: return {8, 0, Scaling::scale};
    case Format::q2_k: return {2, 0, Scaling::half_factors_offsets};
    case Format::q3_k: return {3, 4, Scaling::half_factors};
    case Format::q4_k: return {4, 0, Scaling::factor_offset};
    case Format::q5_k: return {5, 0, Scaling::factor_offset};
    case Format::q6_k: return {6, 32, Scaling::half_factors};
    case Format::iq4_nl: return {4, 0, Scaling::scale, kIq4Levels};
    case Format::iq4_xs: return {4, 0, Scaling::factor, kIq4Levels};
    case Format::mxfp4: return {4, 0, Scaling::exponent, kFp4Levels};
    default: return {};
  }
}

// The low `bits` bits of each byte of a word.
constexpr uint32_t byte_mask(uint32_t bits) { return ((1U << bits) - 1) * 0x01010101U; }

template <typename T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

namespace detail {

// Takes bits [shift, shift + bits) of 32 bytes as the codes' bits from `place` up.
inline void add_bits(Group& group, const uint8_t* bytes, size_t shift, uint32_t bits, uint32_t place) {
  for (size_t q = 0; q < 8; ++q) group.quads[q] |= (load<uint32_t>(bytes + 4 * q) >> shift & byte_mask(bits)) << place;
}

// 16 bytes whose low nibbles are the first 16 codes.
inline void add_nibbles(Group& group, const uint8_t* bytes) {
  for (size_t q = 0; q < 8; ++q) group.quads[q] = load<uint32_t>(bytes + 4 * (q % 4)) >> (q / 4 * 4) & byte_mask(4);
}

// One word whose bit i is the fifth bit of code i.
inline void add_fifth_bits(Group& group, const uint8_t* bytes) {
  const auto bits = load<uint32_t>(bytes);
  for (size_t q = 0; q < 8; ++q) group.quads[q] |= ((bits >> (4 * q) & 15U) * 0x00204081U & byte_mask(1)) << 4;
}

// The K formats subtract their minimum.
inline void set_scale_and_minimum(Group& group, const uint8_t* halves) {
  group.scale = load<uint16_t>(halves);
  group.offset = load<uint16_t>(halves + 2) ^ 0x8000U;
}

// Eight pairs of 6-bit factors in 12 bytes, as in Q4_K and Q5_K.
inline void set_six_bit_factors(Group& group, const uint8_t* bytes, size_t g) {
  const auto field = [&](size_t low, int nibble) {
    return static_cast<int8_t>(g < 4 ? bytes[low + g] & 63
                                     : (bytes[4 + g] >> nibble & 15) | (bytes[low + g - 4] >> 6 << 4));
  };
  group.scale_factors.fill(field(0, 0));
  group.offset_factors.fill(field(4, 4));
}

}  // namespace detail

// Group `index` of a row of blocks.
template <Format kFormat>
Group read_group(const uint8_t* row, size_t index) {
  using namespace detail;
  constexpr size_t kGroups = info(kFormat).block_values / kGroupValues;
  constexpr size_t kBytes = info(kFormat).block_bytes;
  const uint8_t* block = row + index / kGroups * kBytes;
  const size_t g = index % kGroups;
  Group group;
  if constexpr (kFormat == Format::q8_0) {
    group.scale = load<uint16_t>(block);
    add_bits(group, block + 2, 0, 8, 0);
  } else if constexpr (kGroups == 1) {  // scale, offset, fifth bits, nibbles: each format has some of them
    constexpr Coding kCoding = coding(kFormat);
    group.scale = kCoding.scaling == Scaling::exponent ? block[0] : load<uint16_t>(block);
    if (kCoding.scaling == Scaling::scale_offset) group.offset = load<uint16_t>(block + 2);
    add_nibbles(group, block + kBytes - 16);
    if constexpr (kCoding.bits == 5) add_fifth_bits(group, block + kBytes - 20);
  } else if constexpr (kFormat == Format::q2_k) {
    add_bits(group, block + 16 + g / 4 * 32, g % 4 * 2, 2, 0);
    set_scale_and_minimum(group, block + 80);
    for (size_t h = 0; h < 2; ++h) {
      group.scale_factors[h] = static_cast<int8_t>(block[2 * g + h] & 15);
      group.offset_factors[h] = static_cast<int8_t>(block[2 * g + h] >> 4);
    }
  } else if constexpr (kFormat == Format::q3_k) {
    add_bits(group, block + 32 + g / 4 * 32, g % 4 * 2, 2, 0);
    add_bits(group, block, g, 1, 2);
    group.scale = load<uint16_t>(block + 108);
    for (size_t h = 0, i = 2 * g; h < 2; ++h, ++i) {
      const int factor = (block[96 + i % 8] >> (i / 8 * 4) & 15) | (block[104 + i % 4] >> (i / 4 * 2) & 3) << 4;
      group.scale_factors[h] = static_cast<int8_t>(factor - 32);
    }
  } else if constexpr (kFormat == Format::q4_k || kFormat == Format::q5_k) {
    add_bits(group, block + kBytes - 128 + g / 2 * 32, g % 2 * 4, 4, 0);
    if (kFormat == Format::q5_k) add_bits(group, block + 16, g, 1, 4);
    set_scale_and_minimum(group, block);
    set_six_bit_factors(group, block + 4, g);
  } else if constexpr (kFormat == Format::q6_k) {
    add_bits(group, block + g / 4 * 64 + g % 2 * 32, g % 4 / 2 * 4, 4, 0);
    add_bits(group, block + 128 + g / 4 * 32, g % 4 * 2, 2, 4);
    group.scale = load<uint16_t>(block + 208);
    group.scale_factors = load<std::array<int8_t, 2>>(block + 192 + 2 * g);
  } else {
    static_assert(kFormat == Format::iq4_xs);
    add_nibbles(group, block + 8 + 16 * g);
    group.scale = load<uint16_t>(block);
    const int factor = (block[4 + g / 2] >> (g % 2 * 4) & 15) | (load<uint16_t>(block + 2) >> (2 * g) & 3) << 4;
    group.scale_factors.fill(static_cast<int8_t>(factor - 32));
  }
  return group;
}

// Calls visit.operator()<format>(), so that loops over blocks are compiled for each format.
template <typename Visitor>
void with_format(Format format, Visitor visit) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ((kFormats[kIndex].format == format ? visit.template operator()<kFormats[kIndex].format>() : void()), ...);
  }(std::make_index_sequence<kFormats.size()>());
}

}  // namespace clove::gguf
