#include "gguf/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace clove::gguf {
namespace {

using Block = std::span<const float>;

void store_half(float value, uint8_t* out) {
  const uint16_t half = float_to_half(value);
  std::memcpy(out, &half, sizeof half);
}

// The first value of the greatest magnitude, with its sign.
float extreme(Block block) {
  float result = 0;
  for (const float value : block) {
    if (std::fabs(value) > std::fabs(result)) result = value;
  }
  return result;
}

// Zero where the reciprocal would overflow: such a scale is zero as a half anyway.
float reciprocal(float scale) { return std::isnormal(scale) ? 1 / scale : 0; }

// As std::lround, but inlined. The addend is the float below 0.5: adding 0.5 would round that very float up.
int rounded(float value) { return static_cast<int>(value + std::copysign(0x1.fffffep-2F, value)); }

void encode_f32(Block block, uint8_t* out) { std::memcpy(out, block.data(), sizeof(float)); }

void encode_f16(Block block, uint8_t* out) { store_half(block[0], out); }

// A half scale, then 32 signed codes.
void encode_q8_0(Block block, uint8_t* out) {
  const float scale = std::fabs(extreme(block)) / 127;
  const float inverse = reciprocal(scale);
  store_half(scale, out);
  for (size_t i = 0; i < block.size(); ++i) out[2 + i] = static_cast<uint8_t>(rounded(block[i] * inverse));
}

// A half scale, then 16 bytes, each with codes i and i + 16. The extreme value gets -8, which has no opposite.
void encode_q4_0(Block block, uint8_t* out) {
  const float scale = extreme(block) / -8;
  const float inverse = reciprocal(scale);
  const auto code = [&](size_t i) { return std::min(15, static_cast<int>(block[i] * inverse + 8.5F)); };
  store_half(scale, out);
  for (size_t i = 0; i < 16; ++i) out[2 + i] = static_cast<uint8_t>(code(i) | code(i + 16) << 4);
}

template <Format kFormat, auto kEncode>
std::vector<uint8_t> encode_blocks(std::span<const float> values) {
  constexpr FormatInfo kInfo = info(kFormat);
  std::vector<uint8_t> bytes(byte_size(kFormat, values.size()));
  for (size_t i = 0; i < values.size() / kInfo.block_values; ++i) {
    kEncode(values.subspan(i * kInfo.block_values, kInfo.block_values), &bytes[i * kInfo.block_bytes]);
  }
  return bytes;
}

}  // namespace

std::vector<uint8_t> quantize(Format format, std::span<const float> values) {
  switch (format) {
    case Format::f32: return encode_blocks<Format::f32, encode_f32>(values);
    case Format::f16: return encode_blocks<Format::f16, encode_f16>(values);
    case Format::q8_0: return encode_blocks<Format::q8_0, encode_q8_0>(values);
    case Format::q4_0: return encode_blocks<Format::q4_0, encode_q4_0>(values);
    default: fail("Clove does not write {}: use f16, q8_0 or q4_0", info(format).name);
  }
}

}  // namespace clove::gguf
