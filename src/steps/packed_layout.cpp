#include "steps/packed_layout.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace clove::steps {
namespace {

using gguf::Format;
using gguf::Group;
using gguf::Scaling;

// The row in whose place the low and high planes keep this one.
size_t turned(size_t row, size_t cell) { return (row + 8 * cell) % kStripRows; }

// Puts one row's kBytes bytes into a record of a plane.
template <size_t kBytes>
void place(uint8_t* plane, size_t record, size_t row, const void* bytes) {
  constexpr size_t kVector = std::min<size_t>(4 * kBytes, 16);
  constexpr size_t kPiece = std::min<size_t>(kBytes, 16);
  if constexpr (kBytes > 0) {
    for (size_t done = 0; done < kBytes; done += kPiece) {
      const size_t in_lane = row % 4 * kBytes + done;
      const size_t in_record = (in_lane / kVector * 8 + row / 4) * kVector + in_lane % kVector;
      std::memcpy(plane + record * kStripRows * kBytes + in_record, static_cast<const uint8_t*>(bytes) + done, kPiece);
    }
  }
}

template <uint32_t kBits>
void place_bits(uint8_t* plane, size_t cell, size_t row, const Group& group, uint32_t first_bit) {
  if constexpr (kBits > 0) {
    std::array<uint32_t, kBits> words{};
    for (uint32_t q = 0; q < 8; ++q) {
      words[q % kBits] |= (group.quads[q] >> first_bit & gguf::byte_mask(kBits)) << (q / kBits * kBits);
    }
    place<sizeof words>(plane, cell, turned(row, cell), words.data());
  }
}

uint32_t scale_and_offset(const Group& group) { return group.scale | static_cast<uint32_t>(group.offset) << 16; }

// The bits of the scales plane. A format keeps as many low bytes as it needs.
uint32_t own_scales(Scaling scaling, const Group& group) {
  const auto scale = [&](size_t half) -> uint32_t { return static_cast<uint8_t>(group.scale_factors[half]); };
  const auto offset = [&](size_t half) -> uint32_t { return static_cast<uint8_t>(group.offset_factors[half]); };
  switch (scaling) {
    case Scaling::factor:
    case Scaling::half_factors: return scale(0) | scale(1) << 8;
    case Scaling::factor_offset: return scale(0) | offset(0) << 8;
    case Scaling::half_factors_offsets: return scale(0) | offset(0) << 4 | scale(1) << 8 | offset(1) << 12;
    default: return scale_and_offset(group);
  }
}

template <Format kFormat>
void pack_row(const PackedLayout layout, Bytes source, size_t row, uint8_t* strip) {
  constexpr PackedLayout kSizes(kFormat, 0);
  for (size_t cell = 0; cell < layout.cells; ++cell) {
    if constexpr (gguf::is_quantized(kFormat)) {
      constexpr Scaling kScaling = gguf::coding(kFormat).scaling;
      const Group group = gguf::read_group<kFormat>(source.data(), cell);
      const uint32_t own = own_scales(kScaling, group);
      const uint32_t shared = scale_and_offset(group);
      place_bits<kSizes.low_words>(strip, cell, row, group, 0);
      place_bits<kSizes.high_words>(strip + layout.high_at(), cell, row, group, kSizes.low_words);
      place<kSizes.scale_bytes>(strip + layout.scales_at(), cell, row, &own);
      place<kSizes.shared_bytes>(strip + layout.shared_at(), cell / 8, row, &shared);
    } else {
      constexpr size_t kBytes = size_t{4} * kSizes.low_words;
      if ((cell + 1) * kBytes <= source.size()) {
        place<kBytes>(strip, cell, turned(row, cell), &source[cell * kBytes]);
      } else {
        std::array<uint8_t, kBytes> padded{};
        std::ranges::copy(source.subspan(std::min(cell * kBytes, source.size())), padded.begin());
        place<kBytes>(strip, cell, turned(row, cell), padded.data());
      }
    }
  }
}

Bytes strip_source(const Matrix& matrix, uint32_t first, uint32_t count) {
  const size_t rows = std::min(count * kStripRows, matrix.rows - first * kStripRows);
  return matrix.data.subspan(size_t{first} * kStripRows * matrix.row_bytes(), rows * matrix.row_bytes());
}

}  // namespace

void Strips::pack(const Model& model, uint8_t* packed) const {
  const Matrix own = matrix->expert(expert);
  for (uint32_t i = 0; i < count; ++i) pack_strip(own, first + i, packed + i * strip_bytes(own));
  model.release(strip_source(own, first, count));
}

std::vector<Strips> cut_into_strips(const Matrix& matrix, uint32_t first, uint32_t end) {
  constexpr size_t kMostBytes = 4 << 20;
  const auto at_once = static_cast<uint32_t>(std::max<size_t>(kMostBytes / strip_bytes(matrix), 1));
  std::vector<Strips> all;
  for (uint32_t expert = 0; expert < matrix.experts; ++expert) {
    for (uint32_t strip = first; strip < end; strip += at_once)
      all.push_back({&matrix, expert, strip, std::min(at_once, end - strip)});
  }
  return all;
}

void note_strips(StripTable& table, const Strips& strips, const uint8_t* packed) {
  const Matrix& matrix = *strips.matrix;
  std::vector<const uint8_t*>& places = table[matrix.data.data()];
  places.resize(size_t{matrix.experts} * strip_count(matrix));
  for (uint32_t i = 0; i < strips.count; ++i)
    places[strips.expert * strip_count(matrix) + strips.first + i] = packed + i * strip_bytes(matrix);
}

void pack_strip(const Matrix& matrix, uint32_t strip, uint8_t* packed) {
  const PackedLayout layout(matrix.format, matrix.row_length);
  const Bytes source = strip_source(matrix, strip, 1);
  const size_t row_bytes = matrix.row_bytes();
  const size_t rows = source.size() / row_bytes;
  if (rows < kStripRows) std::memset(packed, 0, layout.strip_bytes());
  gguf::with_format(matrix.format, [&]<Format kFormat>() {
    for (size_t row = 0; row < rows; ++row)
      pack_row<kFormat>(layout, source.subspan(row * row_bytes, row_bytes), row, packed);
  });
}

}  // namespace clove::steps
