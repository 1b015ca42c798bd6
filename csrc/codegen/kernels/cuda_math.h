// Conversions of 16-bit floats, and quicker forms of some functions for results that are then rounded to 16 bits.
#pragma once

#include "braze/codegen/kernels/cuda_vector.h"

namespace braze::math {

template <typename T>
BRAZE_INLINE auto fromHalf(const T& bits) {
  return map([](bits16 half) { return halfToFloat(half); }, bits);
}

BRAZE_INLINE float fromBFloat16(bits16 bits) { return bitCast<float>(uint32(bits) << 16); }
template <int kLanes>
BRAZE_INLINE Vec<float, kLanes> fromBFloat16(const Vec<bits16, kLanes>& bits) {
  return map(
      [&](int lane) {
        return bitCast<float>(lane % 2 == 0 ? bits.words[lane / 2] << 16 : bits.words[lane / 2] & 0xFFFF0000U);
      },
      laneNumbers<int, kLanes>());
}

template <typename T, typename Pack>
BRAZE_INLINE auto narrowed(const T& value, Pack pack) {
  if constexpr (kLanesOf<T> == 1) {
    return bits16(pack(value, 0));
  } else {
    Vec<bits16, kLanesOf<T>> bits;
    BRAZE_UNROLL
    for (int i = 0; i < kLanesOf<T> / 2; ++i) bits.words[i] = pack(value[2 * i], value[2 * i + 1]);
    return bits;
  }
}
template <typename T>
BRAZE_INLINE auto toHalf(const T& value) {
  return narrowed(value, [](float low, float high) { return packHalves(low, high); });
}
template <typename T>
BRAZE_INLINE auto toBFloat16(const T& value) {
  return narrowed(value, [](float low, float high) { return packBFloat16s(low, high); });
}

struct MultiplyAdd {
  static BRAZE_INLINE float of(float a, float b, float c) { return fma(a, b, c); }
};

inline constexpr float kLog2E = 1.44269504089F;

// For reducers. The argument's rounding matters only where the weight is tiny.
BRAZE_INLINE float weightExp(float a) { return approximateExp2(a * kLog2E); }
BRAZE_INLINE double weightExp(double a) { return exp(a); }
// For a divisor that is a count.
BRAZE_INLINE float quickDivide(float a, float b) { return a * approximateReciprocal(b); }
BRAZE_INLINE double quickDivide(double a, double b) { return a / b; }

// 1 + tanh(a) and 1 + erf(a), as closely as the sums in float32, and more so where those cancel.
struct OnePlusTanh {
  static BRAZE_INLINE float of(float a) {
    return approximateReciprocal(fma(approximateExp2(a * (-2 * kLog2E)), 0.5F, 0.5F));
  }
};
struct OnePlusErf {
  static BRAZE_INLINE float of(float a) {
    // A fit of log2(erfc(t)) / t, which leaves erfc within 6e-8. It keeps falling, so it needs no clamp.
    constexpr float kFit[] = {-3.49597794e-5F, 3.5832249e-4F, -1.20089168e-3F, -1.25660351e-3F,
                              2.86841728e-2F,  -0.148681551F, -0.918373644F,   -1.62791157F};
    float quotient = kFit[0];
    BRAZE_UNROLL
    for (int i = 1; i < 8; ++i) quotient = fma(quotient, fabs(a), kFit[i]);
    const float tail = approximateExp2(quotient * fabs(a));
    return a < 0 ? tail : 2 - tail;
  }
};

// Up to here, the hardware's error is below what a rounding of the operand to bfloat16 would cause.
inline constexpr float kHardwareTanhLimit = 1.6F;
struct TanhNearZero {
  static BRAZE_INLINE float of(float a) { return approximateTanh(a); }
};
struct TanhOfUnrounded {
  static BRAZE_INLINE float of(float a) {
    return fabs(a) <= kHardwareTanhLimit ? approximateTanh(a) : OnePlusTanh::of(a) - 1;
  }
};

// An op that is defined in one of these namespaces finds their functions first.
namespace quick {

BRAZE_INLINE float exp(float a) { return weightExp(a); }
BRAZE_INLINE float divide(float a, float b) { return approximateDivide(a, b); }
BRAZE_INLINE float logistic(float a) { return approximateReciprocal(1 + approximateExp2(a * -kLog2E)); }
BRAZE_INLINE float inverseSqrt(float a) { return approximateInverseSqrt(a); }

namespace coarse {

BRAZE_INLINE float tanh(float a) { return approximateTanh(a); }
// The polynomial is a fit of atanh(erf(a)) / a, and the result is within 2^-11 like tanh's own.
BRAZE_INLINE float erf(float a) {
  const float square = lesser(a * a, 16.0F);
  return approximateTanh(a * fma(fma(-0.00178600F, square, 0.10408100F), square, 1.12814300F));
}

}  // namespace coarse
}  // namespace quick
}  // namespace braze::math
