// What the inner loops share: vector types, unrolling, transposing and f16.
#if defined(CLOVE_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_VECTORS_INL_H
#undef CLOVE_CPU_VECTORS_INL_H
#else
#define CLOVE_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);
using FloatVector = hn::Vec<decltype(kFloats)>;
using IntVector = hn::Vec<decltype(kInts)>;

// Unpacking takes at most the eight rows that lie together in the packed layouts.
inline constexpr hn::CappedTag<uint32_t, 8> kWords;
inline constexpr hn::Rebind<int32_t, decltype(kWords)> kWordInts;
inline constexpr hn::Rebind<float, decltype(kWords)> kWordFloats;
inline constexpr size_t kWordLanes = hn::MaxLanes(kWords);
using Words = hn::Vec<decltype(kWords)>;
using WordFloats = hn::Vec<decltype(kWordFloats)>;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CLOVE_UNROLLED  // instrumenting each copy would take minutes
#else
#define CLOVE_UNROLLED _Pragma("GCC unroll 32")
#endif

// Of unsigned fields of this size, one to a lane.
template <typename Field>
HWY_INLINE Words load_fields(const uint8_t* bytes) {
  const auto fields = hn::LoadU(hn::Rebind<Field, decltype(kWords)>(), reinterpret_cast<const Field*>(bytes));
  if constexpr (sizeof(Field) == sizeof(uint32_t)) {
    return fields;
  } else {
    return hn::PromoteTo(kWords, fields);
  }
}

HWY_INLINE WordFloats load_halves(const uint8_t* bytes) {
  const hn::Rebind<hwy::float16_t, decltype(kWords)> halves;
  return hn::PromoteTo(kWordFloats, hn::BitCast(halves, hn::LoadU(hn::RebindToUnsigned<decltype(halves)>(),
                                                                  reinterpret_cast<const uint16_t*>(bytes))));
}

HWY_INLINE Words bit_field(Words words, size_t first, size_t bits) {
  return hn::And(hn::ShiftRightSame(words, static_cast<int>(first)), hn::Set(kWords, (1U << bits) - 1));
}

HWY_INLINE WordFloats to_floats(Words words) { return hn::ConvertTo(kWordFloats, hn::BitCast(kWordInts, words)); }

// The f16 in the low or the high half of each word.
HWY_INLINE WordFloats widen_half(Words words, size_t half) {
  const hn::Rebind<hwy::float16_t, decltype(kWords)> halves;
  const auto bits =
      hn::DemoteTo(hn::RebindToUnsigned<decltype(halves)>(), hn::BitCast(kWordInts, bit_field(words, 16 * half, 16)));
  return hn::PromoteTo(kWordFloats, hn::BitCast(halves, bits));
}

// Within each 16 bytes, words[i] gets word i of a, b, c and d.
HWY_INLINE void transpose(Words a, Words b, Words c, Words d, Words* words) {
  const Words low_ac = hn::InterleaveLower(kWords, a, c);
  const Words low_bd = hn::InterleaveLower(kWords, b, d);
  const Words high_ac = hn::InterleaveUpper(kWords, a, c);
  const Words high_bd = hn::InterleaveUpper(kWords, b, d);
  words[0] = hn::InterleaveLower(kWords, low_ac, low_bd);
  words[1] = hn::InterleaveUpper(kWords, low_ac, low_bd);
  words[2] = hn::InterleaveLower(kWords, high_ac, high_bd);
  words[3] = hn::InterleaveUpper(kWords, high_ac, high_bd);
}

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
