// Vector forms of the functions in base/scalar_math.h, and conversions of 16-bit floats.
#pragma once

#include "braze/codegen/kernels/cpu_vector.h"

namespace braze::math {

template <typename V>
concept FloatVector = Vector<V> && __is_same(LaneOf<V>, float);

template <typename V>
using BitsOf = decltype(convert<IntegerOf<sizeof(LaneOf<V>)>>(V{}));

// A loop that the compiler turns into one instruction where the target has it.
#define BRAZE_EACH_LANE(expression)                                                 \
  V result;                                                                         \
  _Pragma("omp simd") for (int i = 0; i < kLanesOf<V>; ++i) result[i] = expression; \
  return result

template <Vector V>
BRAZE_INLINE V fma(V a, V b, V c) {
#ifdef BRAZE_AVX512
  constexpr int kCurrentRounding = 4;
  if constexpr (__is_same(V, Vec<float, 16>)) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, kCurrentRounding);
  if constexpr (__is_same(V, Vec<double, 8>)) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kCurrentRounding);
#endif
#ifdef __FMA__
  if constexpr (__is_same(V, Vec<float, 8>)) return __builtin_ia32_vfmaddps256(a, b, c);
  if constexpr (__is_same(V, Vec<double, 4>)) return __builtin_ia32_vfmaddpd256(a, b, c);
  if constexpr (__is_same(V, Vec<float, 4>)) return __builtin_ia32_vfmaddps(a, b, c);
#endif
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  BRAZE_EACH_LANE(fma(a[i], b[i], c[i]));
#else
  return a * b + c;
#endif
}

// clang-format off
template <Vector V> BRAZE_INLINE V sqrt(V a) { BRAZE_EACH_LANE(sqrt(a[i])); }
template <Vector V> BRAZE_INLINE V floor(V a) { BRAZE_EACH_LANE(floor(a[i])); }
template <Vector V> BRAZE_INLINE V ceil(V a) { BRAZE_EACH_LANE(ceil(a[i])); }
template <Vector V> BRAZE_INLINE V trunc(V a) { BRAZE_EACH_LANE(trunc(a[i])); }
template <Vector V> BRAZE_INLINE V rint(V a) { BRAZE_EACH_LANE(rint(a[i])); }
template <Vector V> BRAZE_INLINE V inverseSqrt(V a) { return 1 / sqrt(a); }
// clang-format on

template <Vector V>
BRAZE_INLINE V copysign(V magnitude, V sign) {
  const auto bit = BitsOf<V>(-V{});
  return V((BitsOf<V>(magnitude) & ~bit) | (BitsOf<V>(sign) & bit));
}
template <Vector V>
BRAZE_INLINE V fabs(V a) {
  return copysign(a, V{});
}

// The larger, or else the smaller. x86 has this in one instruction, which GCC does not find.
template <bool kLarger, FloatVector V>
BRAZE_INLINE V largerOrSecond(V a, V b) {
#ifdef __AVX__
  if constexpr (sizeof(V) >= 16) {
    V result;
    if constexpr (kLarger) asm("vmaxps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    if constexpr (!kLarger) asm("vminps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
  }
#endif
  return (kLarger ? a > b : a < b) ? a : b;
}

// Both hand on a NaN.
template <FloatVector V>
BRAZE_INLINE V atMost(V a, float bound) {
  return largerOrSecond<false>(bound - V{}, a);
}
template <FloatVector V>
BRAZE_INLINE V atLeast(V a, float bound) {
  return largerOrSecond<true>(bound - V{}, a);
}

template <FloatVector V>
BRAZE_INLINE V greater(V a, V b) {
  return a != a ? a : largerOrSecond<true>(a, b);
}
template <FloatVector V>
BRAZE_INLINE V lesser(V a, V b) {
  return a != a ? a : largerOrSecond<false>(a, b);
}

// As scalars these would be branches, which the data decide.
BRAZE_INLINE float greater(float a, float b) { return greater(splat<4>(a), splat<4>(b))[0]; }
BRAZE_INLINE float lesser(float a, float b) { return lesser(splat<4>(a), splat<4>(b))[0]; }

template <typename V>
BRAZE_INLINE auto asFloat(V bits) {
  return bitCast<decltype(convert<float>(bits))>(bits);
}
template <typename V>
BRAZE_INLINE auto asBits(V value) {
  return bitCast<decltype(convert<uint32>(value))>(value);
}

template <typename V>
BRAZE_INLINE auto fromBFloat16(V bits) {
  return asFloat(convert<uint32>(bits) << 16);
}
template <typename V>
BRAZE_INLINE auto toBFloat16(V value) {
#if defined(BRAZE_AVX512) && defined(__AVX512BF16__)
  if constexpr (sizeof(V) == 64) {
    // The instruction would flush a subnormal number to zero.
    bits16 subnormal;
    asm("vfpclassps $0x20, %1, %0" : "=k"(subnormal) : "v"(value));
    if (__builtin_expect(subnormal == 0, 1)) {
      Vec<bits16, 16> narrow;
      asm("vcvtneps2bf16 %1, %0" : "=v"(narrow) : "v"(value));
      return narrow;
    }
  }
#endif
  const auto bits = asBits(value);
  const auto nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return convert<bits16>(select(toMask(value == value), nearest_even, decltype(bits){} + 0x7FC0));
}

template <typename V>
BRAZE_INLINE auto fromHalf(V half) {
#ifdef __F16C__
  if constexpr (sizeof(V) >= 16) {
    Vec<float, kLanesOf<V>> value;
    asm("vcvtph2ps %1, %0" : "=v"(value) : "v"(half));
    return value;
  } else
#endif
  {
    // The multiplication rebiases the exponent, and normalises a subnormal.
    const auto bits = convert<uint32>(half);
    const auto magnitude = asBits(asFloat((bits & 0x7FFF) << 13) * 0x1p112F);
    const auto special = select(toMask((bits & 0x7C00) == 0x7C00), magnitude | 0x7F800000, magnitude);
    return asFloat(special | (bits & 0x8000) << 16);
  }
}
template <typename V>
BRAZE_INLINE auto toHalf(V value) {
#ifdef __F16C__
  if constexpr (sizeof(V) >= 32) {
    Vec<bits16, kLanesOf<V>> half;
    asm("vcvtps2ph $0, %1, %0" : "=v"(half) : "v"(value));
    return half;
  } else
#endif
  {
    // Adding a power of two that is 2^13 times as large makes the hardware round away the bits that a half lacks.
    const auto bits = asBits(value);
    const auto magnitude = asFloat(bits & 0x7FFFFFFF);
    const auto exponent = greater(bits & 0x7F800000, decltype(bits){} + 0x38800000);
    const auto rounded = asBits(magnitude * 0x1p112F * 0x1p-110F + asFloat(exponent + 0x07800000));
    const auto finite = (rounded >> 13 & 0x7C00) + (rounded & 0x0FFF);
    const auto bounded = select(toMask(magnitude < 65520.0F), finite, decltype(bits){} + 0x7C00);
    return convert<bits16>(select(toMask(value == value), bounded, decltype(bits){} + 0x7E00) | (bits >> 16 & 0x8000));
  }
}

}  // namespace braze::math
