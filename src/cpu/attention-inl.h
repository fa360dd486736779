// Flash attention over one run of the cache (steps/cache_layout.h). Each block of keys, and then of values, is widened
// into the L1 cache once for all rows, and meets them in the product that float weights use.
#if defined(CLOVE_CPU_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_ATTENTION_INL_H
#undef CLOVE_CPU_ATTENTION_INL_H
#else
#define CLOVE_CPU_ATTENTION_INL_H
#endif

#include "cpu/products-inl.h"
#include "cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

// One vector of each of the patches from `lane` on, four apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_patches(Tag tag, const uint8_t* vectors, size_t brick, size_t lane) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, reinterpret_cast<const uint32_t*>(vectors + 16 * steps::patch_place(brick, lane)));
  } else {
    return hn::Combine(tag, load_patches(hn::Half<Tag>(), vectors, brick, lane + 4),
                       load_patches(hn::Half<Tag>(), vectors, brick, lane));
  }
}

// Keys become [value][slot of position], and values [slot of position][slot of value].
template <size_t kBits, bool kOfKeys>
HWY_NOINLINE void widen_block(const uint8_t* side, size_t blocks, size_t block, Floats* panel) {
  constexpr size_t kCodeBytes = size_t{128} * kBits;
  const uint8_t* codes = side + block * kCodeBytes;
  Floats scales{};
  Floats slot_scales{};
  if constexpr (kBits < 16) {
    for (size_t i = 0; i < kBlock; i += kWordLanes)
      hn::Store(load_halves(side + blocks * kCodeBytes + 2 * (block * kBlock + i)), kWordFloats, &scales[i]);
    for (size_t i = 0; kOfKeys && i < kBlock; ++i) slot_scales[slot_of(i)] = scales[i];
  }
  for (size_t first = 0; first < kBlock; first += kWordLanes) {
    const size_t brick = first / 8;
    const size_t lane = first % 8;
    fetch_ahead(codes + first * kCodeBytes / kBlock, kWordLanes * kCodeBytes / kBlock, kFetchedAhead);
    std::array<Words, kBits> words;
    CLOVE_UNROLLED for (size_t v = 0; v < kBits / 4; ++v) {
      const uint8_t* vectors = codes + v * 32 * 16;
      transpose(load_patches(kWords, vectors, brick, lane), load_patches(kWords, vectors, brick, lane + 1),
                load_patches(kWords, vectors, brick, lane + 2), load_patches(kWords, vectors, brick, lane + 3),
                &words[4 * v]);
    }
    CLOVE_UNROLLED for (size_t item = 0; item < 32; ++item) {
      const size_t row = item / 8;
      const size_t i = item / 2 % 4;
      const size_t half = item % 2;
      const size_t position = 8 * brick + 2 * row + half;  // of values
      const Words word = words[steps::patch_word(kBits, row, i)];
      WordFloats values = widen_half(word, half);
      if constexpr (kBits < 16) {
        const WordFloats steps = hn::Sub(to_floats(bit_field(word, 16 * half + i * kBits % 16, kBits)),
                                         hn::Set(kWordFloats, 1 << (kBits - 1)));
        values = hn::Mul(steps, kOfKeys ? hn::Load(kWordFloats, &slot_scales[8 * row + lane])
                                        : hn::Set(kWordFloats, scales[position]));
      }
      hn::Store(values, kWordFloats,
                kOfKeys ? &panel[8 * brick + 4 * half + i][8 * row + lane] : &panel[slot_of(position)][8 * i + lane]);
    }
  }
}

template <bool kOfKeys>
constexpr auto widener(size_t bits) {
  return bits == 16 ? widen_block<16, kOfKeys> : bits == 8 ? widen_block<8, kOfKeys> : widen_block<4, kOfKeys>;
}

// Turns a row's scores into weights, and fades all that came before if its top rises.
HWY_INLINE void weigh_scores(uint32_t start, size_t row, Floats& scores, Attending& attending) {
  if (attending.soft_cap != 0) cap(attending.soft_cap, scores);
  if (start < attending.firsts[row] || start + kBlock > attending.ends[row]) {
    for (uint32_t i = 0; i < kBlock; ++i) {
      if (start + i < attending.firsts[row] || start + i >= attending.ends[row]) scores[slot_of(i)] = 16 * kNoTop;
    }
  }
  FloatVector top = hn::Set(kFloats, attending.tops[row]);
  for (size_t i = 0; i < kBlock; i += kLanes) top = hn::Max(top, hn::Load(kFloats, &scores[i]));
  top = hn::MaxOfLanes(kFloats, top);
  if (hn::GetLane(top) > attending.tops[row]) {
    const FloatVector fade = hn::Exp(kFloats, hn::Sub(hn::Set(kFloats, attending.tops[row]), top));
    attending.tops[row] = hn::GetLane(top);
    attending.totals[row] *= hn::GetLane(fade);
    for (size_t block = 0; block < attending.blocks; ++block) {
      Floats& sums = attending.sums[block * attending.rows + row];
      for (size_t i = 0; i < kBlock; i += kLanes)
        hn::Store(hn::Mul(hn::Load(kFloats, &sums[i]), fade), kFloats, &sums[i]);
    }
  }
  constexpr float kNegligible = -60;  // smaller weights would lead to subnormals, which are slow
  FloatVector total = hn::Zero(kFloats);
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const FloatVector below = hn::Sub(hn::Load(kFloats, &scores[i]), top);
    const FloatVector weights = hn::IfThenElseZero(hn::Gt(below, hn::Set(kFloats, kNegligible)),
                                                   hn::Exp(kFloats, hn::Max(below, hn::Set(kFloats, kNegligible))));
    hn::Store(weights, kFloats, &scores[i]);
    total = hn::Add(total, weights);
  }
  attending.totals[row] += hn::GetLane(hn::SumOfLanes(kFloats, total));
}

inline void attend(const uint8_t* run, uint32_t start, Attending& attending) {
  std::array<Floats, kBlock> panel;                      // NOLINT(*-member-init): written before it is read
  std::array<Floats, kMostAttendingRows> scores;         // NOLINT(*-member-init)
  std::array<const float*, kMostAttendingRows> factors;  // NOLINT(*-member-init)
  std::fill_n(scores.begin(), attending.rows, Floats{});
  for (size_t block = 0; block < attending.blocks; ++block) {
    widener<true>(attending.key_bits)(run, attending.blocks, block, panel.data());
    for (size_t row = 0; row < attending.rows; ++row) factors[row] = attending.queries[row][block].data();
    multiply_floats<kTileColumns>(panel.data(), kBlock, {factors.data(), attending.rows}, scores.data());
  }
  for (size_t row = 0; row < attending.rows; ++row) {
    weigh_scores(start, row, scores[row], attending);
    factors[row] = scores[row].data();
  }
  const uint8_t* values = run + steps::side_bytes(attending.key_bits, attending.blocks);
  for (size_t block = 0; block < attending.blocks; ++block) {
    widener<false>(attending.value_bits)(values, attending.blocks, block, panel.data());
    multiply_floats<kTileColumns>(panel.data(), kBlock, {factors.data(), attending.rows},
                                  attending.sums + block * attending.rows);
  }
}

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
