// The int8 dot product of a tile, in each instruction set's spelling. It is all that differs between them.
//
// A weight's word is four unsigned codes of one row, as prepare_codes() has left them. Products are with code -
// kCentre.
#if defined(CLOVE_CPU_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_DOTS_INL_H
#undef CLOVE_CPU_DOTS_INL_H
#else
#define CLOVE_CPU_DOTS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

// Arm's extensions are chosen at run time, within one target of Highway's.
enum class Dot { plain, quads, matrices };

inline constexpr int kWholeByte = 128;  // the centre of codes of eight bits

// A cell's codes: [quad][row], and room for a second form of them.
using CellQuads = std::array<uint32_t, size_t{16} * kBlock>;

template <size_t kRows, size_t kColumns>
using IntTile = std::array<std::array<IntVector, kRows>, kColumns>;

// The quad of activations that meets quad `quad` of a block, in each lane.
HWY_INLINE IntVector broadcast_quad(const Codes& block, size_t quad) {
  float bits = 0;  // a float's broadcast from memory takes no shuffle
  std::memcpy(&bits, &block.codes[4 * quad], sizeof bits);
  return hn::BitCast(kInts, hn::Set(kFloats, bits));
}

HWY_INLINE IntVector load_weights(const uint32_t* quads, size_t quad, size_t vector) {
  return hn::BitCast(kInts, hn::Load(hn::RebindToUnsigned<decltype(kInts)>(), quads + quad * kBlock + vector * kLanes));
}

#if HWY_ARCH_X86

// The two sums of a block's codes from quad `first` on, in each lane.
template <size_t kQuads>
HWY_INLINE auto broadcast_sums(const Codes& block, size_t first) {
  const auto half = [&](size_t h) HWY_ATTR {
    return hn::BitCast(hn::Repartition<int16_t, decltype(kInts)>(),
                       hn::Set(kFloats, std::bit_cast<float>(block.sums[h])));
  };
  return kQuads == 8 ? hn::Add(half(0), half(1)) : half(first / 4);
}

#endif
#if HWY_TARGET == HWY_AVX3

inline constexpr size_t kTileRows = 2;  // in vectors
inline constexpr size_t kTileColumns = 8;

template <int kCentre>
HWY_INLINE void prepare_codes(Words codes, uint32_t* place) {
  hn::Store(codes, kWords, place);
}

template <Dot, int kCentre, size_t kQuads, size_t kColumns>
HWY_INLINE void dot_tile(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks, size_t first,
                         IntTile<kTileRows, kColumns>& sums) {
  CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
    sums[c].fill(kCentre == 0 ? hn::Zero(kInts)
                              : IntVector{_mm512_madd_epi16(broadcast_sums<kQuads>(*blocks[c], first).raw,
                                                            _mm512_set1_epi16(-kCentre))});
  }
  CLOVE_UNROLLED for (size_t i = 0; i < kQuads * kTileRows; ++i) {
    const size_t quad = first + i / kTileRows;
    const IntVector weights = load_weights(quads, quad, i % kTileRows);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      asm("vpdpbusd %2, %1, %0"
          : "+v"(sums[c][i % kTileRows].raw)
          : "v"(weights.raw), "v"(broadcast_quad(*blocks[c], quad).raw));
    }
  }
}

#elif HWY_ARCH_X86

#undef CLOVE_X86
#if HWY_TARGET == HWY_AVX2
#define CLOVE_X86(name) _mm256_##name
#else
#define CLOVE_X86(name) _mm_##name
#endif

inline constexpr size_t kTileRows = 4;  // in vectors
inline constexpr size_t kTileColumns = 2;

// Pairs of whole bytes' products could saturate, so they are multiplied by their sizes, and pass their signs to the
// activations.
template <int kCentre>
HWY_INLINE void prepare_codes(Words codes, uint32_t* place) {
  if constexpr (kCentre == kWholeByte) {
    codes = hn::Xor(codes, hn::Set(kWords, 0x80808080U));
    hn::Store(Words{CLOVE_X86(abs_epi8)(codes.raw)}, kWords, place + size_t{8} * kBlock);
  }
  hn::Store(codes, kWords, place);
}

// Keeps a vector in its register: the compiler would reorder the additions until they spill.
HWY_INLINE auto pinned(decltype(IntVector::raw) vector) {
  asm("" : "+x"(vector));
  return vector;
}

// Products add up in 16 bits. They may wrap on the way, since each centred total fits.
template <int kCentre, size_t kQuads, size_t kColumns>
HWY_INLINE void add_pairs(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks, size_t first,
                          IntTile<kTileRows, kColumns>& pairs) {
  static_assert(2 * kQuads * kCentre * 127 <= INT16_MAX);
  CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
    pairs[c].fill(
        {CLOVE_X86(mullo_epi16)(broadcast_sums<kQuads>(*blocks[c], first).raw, CLOVE_X86(set1_epi16)(-kCentre))});
  }
  CLOVE_UNROLLED for (size_t i = 0; i < kQuads * kTileRows; ++i) {
    const size_t quad = first + i / kTileRows;
    const auto weights = pinned(load_weights(quads, quad, i % kTileRows).raw);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      const auto products = CLOVE_X86(maddubs_epi16)(weights, broadcast_quad(*blocks[c], quad).raw);
      auto& sum = pairs[c][i % kTileRows].raw;
      sum = pinned(kCentre == 0 && quad == first ? products : CLOVE_X86(add_epi16)(sum, products));
    }
  }
}

template <size_t kColumns>
HWY_INLINE void add_whole_bytes(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks,
                                IntTile<kTileRows, kColumns>& sums) {
  CLOVE_UNROLLED for (size_t i = 0; i < 8 * kTileRows; ++i) {
    const size_t quad = i / kTileRows;
    const auto signs = pinned(load_weights(quads, quad, i % kTileRows).raw);
    const auto sizes = pinned(load_weights(quads, 8 + quad, i % kTileRows).raw);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      const auto pairs =
          CLOVE_X86(maddubs_epi16)(sizes, CLOVE_X86(sign_epi8)(broadcast_quad(*blocks[c], quad).raw, signs));
      const auto products = CLOVE_X86(madd_epi16)(pairs, CLOVE_X86(set1_epi16)(1));
      auto& sum = sums[c][i % kTileRows].raw;
      sum = pinned(quad == 0 ? products : CLOVE_X86(add_epi32)(sum, products));
    }
  }
}

template <Dot, int kCentre, size_t kQuads, size_t kColumns>
HWY_INLINE void dot_tile(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks, size_t first,
                         IntTile<kTileRows, kColumns>& sums) {
  if constexpr (kCentre == kWholeByte) {
    add_whole_bytes(quads, blocks, sums);
  } else {
    add_pairs<kCentre, kQuads>(quads, blocks, first, sums);
    CLOVE_UNROLLED for (size_t i = 0; i < kTileRows * kColumns; ++i) {
      auto& sum = sums[i / kTileRows][i % kTileRows].raw;
      sum = CLOVE_X86(madd_epi16)(sum, CLOVE_X86(set1_epi16)(1));
    }
  }
}

#else

inline constexpr size_t kTileRows = 4;  // in vectors
inline constexpr size_t kTileColumns = 4;

// Both operands are signed.
template <int kCentre>
HWY_INLINE void prepare_codes(Words codes, uint32_t* place) {
  const hn::Repartition<uint8_t, decltype(kWords)> bytes;
  hn::Store(hn::BitCast(kWords, hn::Sub(hn::BitCast(bytes, codes), hn::Set(bytes, kCentre))), kWords, place);
}

// Two columns by two rows by eight codes at a time.
template <size_t kQuads, size_t kColumns>
HWY_INLINE void multiply_matrices(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks, size_t first,
                                  IntTile<kTileRows, kColumns>& sums) {
  CLOVE_UNROLLED for (size_t i = 0; i < kQuads / 2 * kTileRows; ++i) {
    const size_t quad = first + i / kTileRows * 2;
    const int32x4x2_t rows =
        vzipq_s32(load_weights(quads, quad, i % kTileRows).raw, load_weights(quads, quad + 1, i % kTileRows).raw);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      const int8x16_t codes =
          vcombine_s8(vld1_s8(&blocks[c / 2 * 2]->codes[4 * quad]), vld1_s8(&blocks[c / 2 * 2 + 1]->codes[4 * quad]));
      asm(".arch armv8.2-a+crypto+dotprod+i8mm\n smmla %0.4s, %1.16b, %2.16b"
          : "+w"(sums[c][i % kTileRows].raw)
          : "w"(codes), "w"(rows.val[c % 2]));
    }
  }
  CLOVE_UNROLLED for (size_t i = 0; i < kColumns / 2 * kTileRows; ++i) {
    IntVector& even = sums[i / kTileRows * 2][i % kTileRows];
    IntVector& odd = sums[i / kTileRows * 2 + 1][i % kTileRows];
    const IntVector lower = hn::ConcatLowerLower(kInts, odd, even);
    odd = hn::ConcatUpperUpper(kInts, odd, even);
    even = lower;
  }
}

template <Dot kDot, int, size_t kQuads, size_t kColumns>
HWY_INLINE void dot_tile(const uint32_t* quads, const std::array<const Codes*, kColumns>& blocks, size_t first,
                         IntTile<kTileRows, kColumns>& sums) {
  for (auto& column : sums) column.fill(hn::Zero(kInts));
  if constexpr (kDot == Dot::matrices && kColumns > 1) return multiply_matrices<kQuads>(quads, blocks, first, sums);
  CLOVE_UNROLLED for (size_t i = 0; i < kQuads * kTileRows; ++i) {
    const size_t quad = first + i / kTileRows;
    const int8x16_t weights = vreinterpretq_s8_s32(load_weights(quads, quad, i % kTileRows).raw);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      const int8x16_t codes = vreinterpretq_s8_s32(broadcast_quad(*blocks[c], quad).raw);
      int32x4_t& sum = sums[c][i % kTileRows].raw;
      if constexpr (kDot == Dot::plain) {
        sum = vpadalq_s16(
            sum, vpaddq_s16(vmull_s8(vget_low_s8(weights), vget_low_s8(codes)), vmull_high_s8(weights, codes)));
      } else {
        asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(weights), "w"(codes));
      }
    }
  }
}

#endif

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
