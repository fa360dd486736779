// The inner loops, compiled once for each instruction set. All else in this folder is plain C++.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "steps/cache_layout.h"
#include "steps/packed_layout.h"

namespace clove::cpu {

inline constexpr uint32_t kBlock = gguf::kGroupValues;
inline constexpr uint32_t kChunkBlocks = 8;  // of a strip, that are unpacked at a time
inline constexpr uint32_t kMostAttendingRows = 64;
inline constexpr float kNoTop = -1e29F;  // of an empty softmax; a masked score lies far below

// 32 floats: a tile's rows, or a block's values.
struct alignas(64) Floats : std::array<float, kBlock> {};

// 32 activations in int8.
struct alignas(16) Codes {
  std::array<int8_t, kBlock> codes;
  float scale;
  float scaled_sum;                            // of all codes
  std::array<std::array<int16_t, 2>, 2> sums;  // in each half, of the first two codes of all quads and of the last two
};

// The columns that a projection reads, in the forms that its weights need.
struct Inputs {
  const Codes* codes = nullptr;    // [chunk][column][kChunkBlocks], so that one pass over the columns is one stream
  const Floats* floats = nullptr;  // [column][blocks]
  uint32_t columns = 0;
  uint32_t blocks = 0;
};

// The queries that go through the cache of one KV head together, and their softmax states. Values within a block of
// `sums` are in the order of slot_of().
struct Attending {
  uint32_t key_bits = 0;
  uint32_t value_bits = 0;
  uint32_t blocks = 0;
  float soft_cap = 0;
  uint32_t rows = 0;
  std::array<const Floats*, kMostAttendingRows> queries{};
  std::array<uint32_t, kMostAttendingRows> firsts{};  // of the positions that each row sees
  std::array<uint32_t, kMostAttendingRows> ends{};
  std::array<float, kMostAttendingRows> tops{};
  std::array<float, kMostAttendingRows> totals{};
  Floats* sums = nullptr;  // [block][row]
};

// Where the vector code finds it cheapest to keep the i-th of 32 positions or values.
constexpr uint32_t slot_of(uint32_t i) { return i % 4 * 8 + i / 4; }

struct Kernels {
  std::string_view name;

  float (*sum_of_squares)(std::span<const Floats> values);
  float (*largest)(std::span<const float> values);  // a NaN counts as infinite
  void (*encode)(std::span<const Floats> values, Codes* codes);

  // Sets sums[i] to the product of a packed strip with column columns[i]. Its bits depend on no other column.
  void (*multiply)(const steps::PackedLayout& layout, const uint8_t* strip, const Inputs& inputs,
                   std::span<const uint32_t> columns, Floats* sums);

  void (*gate)(steps::Combine combine, Floats& first, const Floats& second);
  void (*cap)(float soft_cap, Floats& values);

  // Takes one run of the cache, whose first position is `start`, into the states.
  void (*attend)(const uint8_t* run, uint32_t start, Attending& attending);
};

// Those that this processor can run, the best first.
std::vector<Kernels> supported_kernels();

}  // namespace clove::cpu
