// What is done to a column's values, block by block.
#if defined(CLOVE_CPU_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_ROWS_INL_H
#undef CLOVE_CPU_ROWS_INL_H
#else
#define CLOVE_CPU_ROWS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

inline float sum_of_squares(std::span<const Floats> values) {
  FloatVector sum = hn::Zero(kFloats);
  for (const Floats& block : values) {
    FloatVector own = hn::Zero(kFloats);
    for (size_t i = 0; i < kBlock; i += kLanes)
      own = hn::MulAdd(hn::Load(kFloats, &block[i]), hn::Load(kFloats, &block[i]), own);
    sum = hn::Add(sum, own);
  }
  return hn::GetLane(hn::SumOfLanes(kFloats, sum));
}

inline float largest(std::span<const float> values) {
  const FloatVector infinite = hn::Set(kFloats, INFINITY);
  FloatVector tops = hn::Neg(infinite);
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    const FloatVector own = hn::LoadU(kFloats, values.data());
    tops = hn::Max(tops, hn::IfThenElse(hn::IsNaN(own), infinite, own));
  }
  float top = hn::GetLane(hn::MaxOfLanes(kFloats, tops));
  for (const float value : values) top = std::isnan(value) ? INFINITY : std::max(top, value);
  return top;
}

inline void encode(std::span<const Floats> values, Codes* codes) {
  for (const Floats& block : values) {
    FloatVector sizes = hn::Zero(kFloats);
    bool has_nan = false;
    for (size_t i = 0; i < kBlock; i += kLanes) {
      sizes = hn::Max(sizes, hn::Abs(hn::Load(kFloats, &block[i])));
      has_nan |= !hn::AllFalse(kFloats, hn::IsNaN(hn::Load(kFloats, &block[i])));
    }
    const float top = hn::GetLane(hn::MaxOfLanes(kFloats, sizes));
    const FloatVector factor = hn::Set(kFloats, top > 1e-30F ? 127 / top : 0);
    const hn::Rebind<int8_t, decltype(kInts)> bytes;
    for (size_t i = 0; i < kBlock; i += kLanes) {
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(hn::Mul(hn::Load(kFloats, &block[i]), factor))), bytes,
                 &codes->codes[i]);
    }
    int total = 0;
    for (size_t h = 0; h < 2; ++h) {
      const hn::Full128<int16_t> shorts;
      const hn::Rebind<int8_t, decltype(shorts)> eight;
      const hn::Repartition<int32_t, decltype(shorts)> pairs;
      auto sums = hn::Add(hn::PromoteTo(shorts, hn::LoadU(eight, &codes->codes[16 * h])),
                          hn::PromoteTo(shorts, hn::LoadU(eight, &codes->codes[16 * h + 8])));
      sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle1032(hn::BitCast(pairs, sums))));
      std::array<int16_t, 8> places{};
      hn::StoreU(sums, shorts, places.data());
      codes->sums[h] = {static_cast<int16_t>(places[0] + places[1]), static_cast<int16_t>(places[2] + places[3])};
      total += codes->sums[h][0] + codes->sums[h][1];
    }
    codes->scale = has_nan ? NAN : top / 127;  // codes cannot hold a NaN, so the scale carries it on
    codes->scaled_sum = codes->scale * static_cast<float>(total);
    ++codes;
  }
}

// Keeps a NaN.
HWY_INLINE FloatVector at_most(FloatVector values, float limit) {
  return hn::IfThenElse(hn::Gt(values, hn::Set(kFloats, limit)), hn::Set(kFloats, limit), values);
}

// Each gate is x times the sigmoid of some function of x.
inline void gate(steps::Combine combine, Floats& first, const Floats& second) {
  const FloatVector one = hn::Set(kFloats, 1);
  for (size_t i = 0; i < kBlock; i += kLanes) {
    FloatVector x = hn::Load(kFloats, &first[i]);
    FloatVector up = hn::Load(kFloats, &second[i]);
    FloatVector slope = one;
    if (combine == steps::Combine::clamped_swiglu) {
      x = at_most(x, 7);
      up = hn::Sub(one, at_most(hn::Neg(at_most(up, 7)), 7));
      slope = hn::Set(kFloats, 1.702F);
    } else if (combine == steps::Combine::geglu) {
      constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
      slope = hn::MulAdd(hn::Mul(x, x), hn::Set(kFloats, 0.044715F * kSlope), hn::Set(kFloats, kSlope));
    }
    const FloatVector divisor = hn::Add(one, hn::Exp(kFloats, at_most(hn::Neg(hn::Mul(x, slope)), 80)));
    hn::Store(hn::Mul(hn::Div(x, divisor), up), kFloats, &first[i]);
  }
}

inline void cap(float soft_cap, Floats& values) {
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const FloatVector x = hn::Div(hn::Load(kFloats, &values[i]), hn::Set(kFloats, soft_cap));
    hn::Store(hn::IfThenElse(hn::IsNaN(x), x, hn::Mul(hn::Tanh(kFloats, x), hn::Set(kFloats, soft_cap))), kFloats,
              &values[i]);
  }
}

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
