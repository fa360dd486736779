// How keys and values lie in a page of the KV cache.
//
// Heads are padded with zeros to whole blocks of 32 values. In a key, the two values that RoPE turns together lie side
// by side, whichever they were in the model. In q8_0 and q4_0, a block of one position is 32 unsigned codes and an f16
// scale, and stands for scale * (code - half the codes' range). Before that, a Walsh-Hadamard rotation spreads
// outliers: keys over key_rotation() values, as queries are too, and values over each block, which the output undoes.
//
// A page is [KV head][run of 32 positions][keys, values]. Each of these sides is, in vectors of 16 bytes:
//
//   codes   [block][bits / 4][32 patches]
//   scales  [block][4]                      by position; not in f16
//
// A patch is what one thread reads: four rows of two quads, a quad being four consecutive values of one position.
//
//   of keys     4 positions by 8 values   a row is a position        patch (8 values, 4 positions)
//   of values   8 positions by 4 values   a row is two positions     patch (8 positions, 4 values)
//
// Patch (b, l) lies at place 8b + (l + 2b) % 8, so that both eight with one b and four with one l fall on different
// banks. A row's first quad takes the low halves of its words and its second the high ones, so that one shift and mask
// give an operand of matrix units, and no two positions share 16 bits.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "gguf/blocks.h"
#include "steps/steps.h"

namespace clove::steps {

inline constexpr float kLargestCached = 60000;  // with room for a scale's rounding below the end of f16

constexpr uint32_t cache_bits(gguf::Format format) {
  return gguf::is_quantized(format) ? gguf::coding(format).bits : 16;
}

inline constexpr uint32_t kRunPositions = 32;

constexpr size_t side_bytes(size_t bits, size_t blocks) { return blocks * (128 * bits + (bits < 16 ? 64 : 0)); }
constexpr size_t patch_place(size_t b, size_t l) { return 8 * b + (l + 2 * b) % 8; }

// The word of a patch that holds value i of both quads of a row.
constexpr size_t patch_word(size_t bits, size_t row, size_t i) {
  return bits == 16 ? row / 2 * 8 + i / 2 * 4 + row % 2 * 2 + i % 2 : (4 * row + i) * bits / 16;
}

inline uint32_t cached_size(const Attention& step) { return round_up(step.head_size, gguf::kGroupValues); }

// The largest power of two that divides the cached size.
inline uint32_t key_rotation(const Attention& step) { return 1U << std::countr_zero(cached_size(step)); }

// Each of RoPE's frequencies as a 64-bit fraction of a turn. Whole turns drop out of its product with a position, so
// angles are as exact at any depth.
inline std::vector<uint64_t> turns_of(const Rope& rope) {
  std::vector<uint64_t> turns;
  for (const double frequency : rope.frequencies) {
    const double turn = frequency / (2 * std::numbers::pi);
    turns.push_back(static_cast<uint64_t>(std::ldexp(turn - std::floor(turn), 63)) << 1);
  }
  return turns;
}

// The keys and values of one position.
inline size_t position_bytes(const Attention& step) {
  const size_t values = size_t{step.kv_heads} * cached_size(step);
  return gguf::byte_size(step.formats.keys, values) + gguf::byte_size(step.formats.values, values);
}

}  // namespace clove::steps
