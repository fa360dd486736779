// The block formats in which GGUF files store tensors.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/files.h"

namespace clove::gguf {

// The values are GGUF's type ids.
enum class Format : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq4_nl = 20,
  iq4_xs = 23,
  bf16 = 30,
  mxfp4 = 39,
};

struct FormatInfo {
  Format format;
  std::string_view name;
  uint32_t block_values;
  uint32_t block_bytes;
};

inline constexpr std::array<FormatInfo, 16> kFormats = {{
    {Format::f32, "f32", 1, 4},
    {Format::f16, "f16", 1, 2},
    {Format::bf16, "bf16", 1, 2},
    {Format::q4_0, "q4_0", 32, 18},
    {Format::q4_1, "q4_1", 32, 20},
    {Format::q5_0, "q5_0", 32, 22},
    {Format::q5_1, "q5_1", 32, 24},
    {Format::q8_0, "q8_0", 32, 34},
    {Format::q2_k, "q2_k", 256, 84},
    {Format::q3_k, "q3_k", 256, 110},
    {Format::q4_k, "q4_k", 256, 144},
    {Format::q5_k, "q5_k", 256, 176},
    {Format::q6_k, "q6_k", 256, 210},
    {Format::iq4_nl, "iq4_nl", 32, 18},
    {Format::iq4_xs, "iq4_xs", 256, 136},
    {Format::mxfp4, "mxfp4", 32, 17},
}};

// Null for a type id that Clove does not read.
constexpr const FormatInfo* find_format(uint32_t type_id) {
  for (const FormatInfo& entry : kFormats) {
    if (std::to_underlying(entry.format) == type_id) return &entry;
  }
  return nullptr;
}

constexpr const FormatInfo& info(Format format) { return *find_format(std::to_underlying(format)); }

// The size of `values` values, which fill whole blocks.
constexpr uint64_t byte_size(Format format, uint64_t values) {
  return values / info(format).block_values * info(format).block_bytes;
}

// Widens whole blocks to floats. `blocks` holds byte_size(format, values.size()) bytes, at any alignment.
void decode(Format format, Bytes blocks, std::span<float> values);

}  // namespace clove::gguf
