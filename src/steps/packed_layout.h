// How weights lie in memory once loaded. Packing loses nothing.
//
// A strip is 32 rows, and a cell is a strip's share of 32 consecutive values (8 of a float format). Rows and row
// length are padded with zeros to multiples of 32. A strip has up to four planes, one after the other:
//
//   low     each code's low 2, 4 or 8 bits, or the floats     a record for each cell
//   high    its remaining 1 or 2 bits                         a record for each cell
//   scales  the group's own scale, offset or factors          a record for each cell
//   shared  the scale and offset that eight groups share      a record for each 8 cells
//
// Eight lanes read a record, each taking four consecutive rows. A lane's bytes are those of its four rows, joined.
// They are cut into vectors of 16 bytes at most, and vector v of lane t lies at place 8v + t, so that the lanes read
// adjacent memory with each load. In the low and high planes t is turned to (t + 2 * cell) % 8, so that one lane's
// reads of four consecutive cells, as matrix units want them, fall on different banks.
//
// In a plane of b bits a row has b words. Codes 4q to 4q + 3 are the bytes of word q % b, from bit q / b * b up,
// so that one shift and mask give the operand of a 4-way int8 dot product.
#pragma once

#include <bit>
#include <cstdint>
#include <map>

#include "base/numbers.h"
#include "gguf/blocks.h"
#include "steps/steps.h"

namespace clove::steps {

inline constexpr uint32_t kPackedLayoutVersion = 1;
inline constexpr uint32_t kStripRows = 32;

struct PackedLayout {
  constexpr PackedLayout(gguf::Format matrix_format, uint32_t row_length) : format(matrix_format) {
    using gguf::Scaling;
    const uint32_t values = round_up(row_length, gguf::kGroupValues);
    if (!gguf::is_quantized(format)) {
      cells = values / 8;
      low_words = 2 * gguf::info(format).block_bytes;
      return;
    }
    const gguf::Coding coding = gguf::coding(format);
    cells = values / gguf::kGroupValues;
    low_words = std::bit_floor(coding.bits);
    high_words = coding.bits - low_words;
    switch (coding.scaling) {
      case Scaling::exponent: scale_bytes = 1; break;
      case Scaling::scale: scale_bytes = 2; break;
      case Scaling::scale_offset: scale_bytes = 4; break;
      case Scaling::factor: scale_bytes = 1, shared_bytes = 2; break;
      case Scaling::half_factors: scale_bytes = 2, shared_bytes = 2; break;
      case Scaling::factor_offset:
      case Scaling::half_factors_offsets: scale_bytes = 2, shared_bytes = 4; break;
    }
  }

  // In bytes from the start of a strip.
  [[nodiscard]] constexpr size_t high_at() const { return size_t{cells} * kStripRows * 4 * low_words; }
  [[nodiscard]] constexpr size_t scales_at() const { return high_at() + size_t{cells} * kStripRows * 4 * high_words; }
  [[nodiscard]] constexpr size_t shared_at() const { return scales_at() + size_t{cells} * kStripRows * scale_bytes; }
  [[nodiscard]] constexpr size_t strip_bytes() const {
    return shared_at() + size_t{cells} / 8 * kStripRows * shared_bytes;
  }

  gguf::Format format;
  uint32_t cells = 0;  // of a strip

  // For one row in one record.
  uint32_t low_words = 0;
  uint32_t high_words = 0;
  uint32_t scale_bytes = 0;
  uint32_t shared_bytes = 0;
};

inline uint32_t strip_count(const Matrix& matrix) { return divide_up(matrix.rows, kStripRows); }

inline size_t strip_bytes(const Matrix& matrix) { return PackedLayout(matrix.format, matrix.row_length).strip_bytes(); }
inline uint64_t packed_bytes(const Matrix& matrix) {
  return uint64_t{strip_count(matrix)} * matrix.experts * strip_bytes(matrix);
}

// Consecutive strips of one expert, a few megabytes at most.
struct Strips {
  const Matrix* matrix;
  uint32_t expert;
  uint32_t first;
  uint32_t count;

  [[nodiscard]] size_t bytes() const { return count * strip_bytes(*matrix); }

  // Writes bytes() bytes, and releases what it has read of the file.
  void pack(const Model& model, uint8_t* packed) const;
};

// The strips from `first` up to `end` of each expert in turn.
std::vector<Strips> cut_into_strips(const Matrix& matrix, uint32_t first, uint32_t end);

// Where packed strips lie in the host's memory: [expert][strip], by the address of the matrix's data.
using StripTable = std::map<const uint8_t*, std::vector<const uint8_t*>>;
void note_strips(StripTable& table, const Strips& strips, const uint8_t* packed);

// Writes strip_bytes() bytes.
void pack_strip(const Matrix& matrix, uint32_t strip, uint8_t* packed);

}  // namespace clove::steps
