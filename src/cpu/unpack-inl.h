// Reads weights in the packed layout (steps/packed_layout.h), and leaves them with rows across the lanes. This is the
// one place that knows the formats, and it knows them only through gguf::coding().
#if defined(CLOVE_CPU_UNPACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_UNPACK_INL_H
#undef CLOVE_CPU_UNPACK_INL_H
#else
#define CLOVE_CPU_UNPACK_INL_H
#endif

#include "cpu/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

// A weight in half h of a row is scales[h] * (code - centre) + offsets[h].
struct UnpackedCell {
  alignas(64) CellQuads quads;
  std::array<Floats, 2> scales;
  std::array<Floats, 2> offsets;
};

// How the products see a format. Formats that look alike share their code.
struct Product {
  int centre;
  size_t halves;
  bool has_offsets;
};

// Codes of five bits with an offset are centred too, so that their sums fit 16 bits.
constexpr Product product_of(gguf::Format format) {
  using gguf::Scaling;
  const gguf::Coding coding = gguf::coding(format);
  const bool has_offsets = coding.scaling == Scaling::scale_offset || coding.scaling == Scaling::factor_offset ||
                           coding.scaling == Scaling::half_factors_offsets;
  int centre = coding.bits == 8 ? kWholeByte : has_offsets && coding.bits == 5 ? 16 : coding.zero_point;
  if (coding.levels.has_value()) centre = std::ranges::max(*coding.levels) < 16 ? 16 : kWholeByte;
  return {centre, coding.scaling == Scaling::half_factors || coding.scaling == Scaling::half_factors_offsets ? 2U : 1U,
          has_offsets};
}

HWY_INLINE void fetch_ahead(const uint8_t* record, size_t bytes, size_t distance) {
  CLOVE_UNROLLED for (size_t line = 0; line < bytes; line += 64) __builtin_prefetch(record + distance + line);
}

// Word i of each row from `row` on, in a plane of kCount words a row.
template <size_t kCount>
HWY_INLINE void load_plane(const uint8_t* plane, size_t cell, size_t row, Words* words) {
  const uint8_t* lanes = plane + (cell * kCount * 8 + (row / 4 + 2 * cell) % 8) * 16;
  std::array<Words, kCount> v;
  CLOVE_UNROLLED for (size_t i = 0; i < kCount; ++i) v[i] = load_fields<uint32_t>(lanes + i * 8 * 16);
  if constexpr (kCount == 8) {
    transpose(v[0], v[2], v[4], v[6], words);
    transpose(v[1], v[3], v[5], v[7], words + 4);
  } else if constexpr (kCount == 4) {
    transpose(v[0], v[1], v[2], v[3], words);
  } else if constexpr (kCount == 2) {
    const Words lower = hn::InterleaveLower(kWords, v[0], v[1]);
    const Words upper = hn::InterleaveUpper(kWords, v[0], v[1]);
    words[0] = hn::InterleaveLower(kWords, lower, upper);
    words[1] = hn::InterleaveUpper(kWords, lower, upper);
  } else if constexpr (kCount == 1) {
    words[0] = v[0];
  }
}

// The plane's bits of one quad of codes, from bit `place` of each byte up.
template <size_t kBits>
HWY_INLINE Words plane_quad(const Words* words, size_t quad, int place) {
  const int shift = static_cast<int>(quad / kBits * kBits) - place;
  const Words moved =
      shift >= 0 ? hn::ShiftRightSame(words[quad % kBits], shift) : hn::ShiftLeftSame(words[quad % kBits], -shift);
  return hn::And(moved, hn::Set(kWords, gguf::byte_mask(kBits) << place));
}

template <gguf::Format kFormat>
HWY_INLINE void unpack_codes(const steps::PackedLayout& layout, const uint8_t* strip, size_t index, size_t row,
                             UnpackedCell& cell) {
  constexpr steps::PackedLayout kSizes(kFormat, 0);
  constexpr int kCentre = product_of(kFormat).centre;
  std::array<Words, 8> low;
  std::array<Words, 2> high;
  load_plane<kSizes.low_words>(strip, index, row, low.data());
  load_plane<kSizes.high_words>(strip + layout.high_at(), index, row, high.data());
  CLOVE_UNROLLED for (size_t quad = 0; quad < 8; ++quad) {
    Words codes = plane_quad<kSizes.low_words>(low.data(), quad, 0);
    if constexpr (kSizes.high_words != 0)
      codes = hn::Or(codes, plane_quad<kSizes.high_words>(high.data(), quad, kSizes.low_words));
    if constexpr (gguf::coding(kFormat).levels.has_value()) {
      const hn::Repartition<int8_t, decltype(kWords)> bytes;
      static constexpr gguf::Levels kLevels = *gguf::coding(kFormat).levels;
      const auto levels = hn::Add(hn::LoadDup128(bytes, kLevels.data()), hn::Set(bytes, static_cast<int8_t>(kCentre)));
      codes = hn::BitCast(kWords, hn::TableLookupBytes(levels, hn::BitCast(bytes, codes)));
    } else if constexpr (kCentre == kWholeByte) {
      codes = hn::Xor(codes, hn::Set(kWords, 0x80808080U));
    }
    prepare_codes<kCentre>(codes, &cell.quads[quad * kBlock + row]);
  }
}

HWY_INLINE WordFloats byte_factors(Words words, int byte) {
  return hn::ConvertTo(kWordFloats,
                       hn::ShiftRight<24>(hn::BitCast(kWordInts, hn::ShiftLeftSame(words, 24 - 8 * byte))));
}

template <gguf::Format kFormat>
HWY_INLINE void unpack_scales(const steps::PackedLayout& layout, const uint8_t* strip, size_t index, size_t row,
                              UnpackedCell& cell) {
  using gguf::Scaling;
  constexpr steps::PackedLayout kSizes(kFormat, 0);
  constexpr Product kProduct = product_of(kFormat);
  constexpr Scaling kScaling = gguf::coding(kFormat).scaling;
  const uint8_t* own = strip + layout.scales_at() + (index * kBlock + row) * kSizes.scale_bytes;
  const uint8_t* halves =
      kSizes.shared_bytes == 0 ? own : strip + layout.shared_at() + (index / 8 * kBlock + row) * kSizes.shared_bytes;
  const Words factors = kSizes.scale_bytes == 1 ? load_fields<uint8_t>(own) : load_fields<uint16_t>(own);
  for (int h = 0; h < static_cast<int>(kProduct.halves); ++h) {
    WordFloats scale = hn::Zero(kWordFloats);
    WordFloats offset = hn::Zero(kWordFloats);
    if constexpr (kScaling == Scaling::exponent) {
      scale = hn::Mul(hn::BitCast(kWordFloats, hn::ShiftLeft<23>(factors)), hn::Set(kWordFloats, 0.5F));
    } else if constexpr (kSizes.scale_bytes == 4 || kSizes.shared_bytes == 4) {
      scale = widen_half(load_fields<uint32_t>(halves), 0);
      offset = widen_half(load_fields<uint32_t>(halves), 1);
    } else {
      scale = load_halves(halves);
    }
    if constexpr (kScaling == Scaling::half_factors_offsets) {
      scale = hn::Mul(scale, to_floats(bit_field(factors, size_t{8} * h, 4)));
      offset = hn::Mul(offset, to_floats(bit_field(factors, size_t{8} * h + 4, 4)));
    } else if constexpr (kSizes.shared_bytes != 0) {
      scale = hn::Mul(scale, byte_factors(factors, h));
      if constexpr (kScaling == Scaling::factor_offset) offset = hn::Mul(offset, byte_factors(factors, 1));
    }
    hn::Store(scale, kWordFloats, &cell.scales[h][row]);
    if (kProduct.has_offsets)
      hn::Store(kProduct.centre == 0 ? offset : hn::MulAdd(scale, hn::Set(kWordFloats, kProduct.centre), offset),
                kWordFloats, &cell.offsets[h][row]);
  }
}

inline constexpr size_t kFetchedAhead = 3072;  // bytes of the low plane

template <gguf::Format kFormat>
HWY_INLINE void unpack_cell(const steps::PackedLayout& layout, const uint8_t* strip, size_t index, UnpackedCell& cell) {
  constexpr steps::PackedLayout kSizes(kFormat, 0);
  constexpr size_t kLow = size_t{4} * kBlock * kSizes.low_words;
  constexpr size_t kHigh = size_t{4} * kBlock * kSizes.high_words;
  constexpr size_t kScales = size_t{kBlock} * kSizes.scale_bytes;
  // Past a strip's end, the same planes of the next strip are the likeliest to follow.
  const size_t later = index + kFetchedAhead / kLow;
  const uint8_t* ahead = later < layout.cells ? strip : strip + layout.strip_bytes();
  const size_t fetched = later < layout.cells ? later : later - layout.cells;
  fetch_ahead(ahead, kLow, fetched * kLow);
  fetch_ahead(ahead + layout.high_at(), kHigh, fetched * kHigh);
  fetch_ahead(ahead + layout.scales_at(), kScales, fetched * kScales);
  if (kSizes.shared_bytes != 0) __builtin_prefetch(ahead + layout.shared_at() + fetched * 4 * kSizes.shared_bytes);
  CLOVE_UNROLLED for (size_t row = 0; row < kBlock; row += kWordLanes) {
    unpack_codes<kFormat>(layout, strip, index, row, cell);
    unpack_scales<kFormat>(layout, strip, index, row, cell);
  }
}

// Of a float format: the 32 values of a block, each for all rows.
template <gguf::Format kFormat>
HWY_NOINLINE void unpack_floats(const uint8_t* strip, size_t block, Floats* panel) {
  constexpr size_t kCount = steps::PackedLayout(kFormat, 0).low_words;
  constexpr size_t kBytes = size_t{4} * kBlock * kCount;
  for (size_t cell = 4 * block; cell < 4 * block + 4; ++cell, panel += 8) {
    fetch_ahead(strip + cell * kBytes, kBytes, kFetchedAhead);
    for (size_t row = 0; row < kBlock; row += kWordLanes) {
      std::array<Words, kCount> words;
      load_plane<kCount>(strip, cell, row, words.data());
      CLOVE_UNROLLED for (size_t i = 0; i < 8; ++i) {
        const Words word = words[i * kCount / 8];
        WordFloats values = hn::BitCast(kWordFloats, word);
        if (kFormat == gguf::Format::f16) values = widen_half(word, i % 2);
        if (kFormat == gguf::Format::bf16)
          values = hn::BitCast(kWordFloats, hn::ShiftLeft<16>(bit_field(word, i % 2 * 16, 16)));
        hn::Store(values, kWordFloats, &panel[i][row]);
      }
    }
  }
}

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
