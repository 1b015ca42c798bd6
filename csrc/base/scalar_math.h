// The scalar functions that the elementwise table names. The host and both kinds of generated kernel share this file,
// so it includes nothing.
#pragma once

#ifdef __CUDACC__
#define BRAZE_INLINE __device__ __forceinline__
#define BRAZE_LIBM(name) ::name
#define BRAZE_UNROLL _Pragma("unroll")
#define BRAZE_INLINE_LAMBDA
#else
#define BRAZE_INLINE inline __attribute__((always_inline))
#define BRAZE_LIBM(name) __builtin_##name
#define BRAZE_UNROLL _Pragma("GCC unroll 32")
#define BRAZE_INLINE_LAMBDA __attribute__((always_inline))
#endif

// The functions that the C library also has in vector forms.
// clang-format off
#define BRAZE_UNARY_TRANSCENDENTALS(X)                                                                     \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cos) X(cosh) X(erf) X(erfc) X(exp) X(exp2) X(expm1) \
  X(log) X(log10) X(log1p) X(log2) X(sin) X(sinh) X(tan) X(tanh)
// clang-format on
#define BRAZE_BINARY_TRANSCENDENTALS(X) X(atan2) X(hypot) X(pow)

namespace braze::math {

#define BRAZE_UNARY(name)                                             \
  BRAZE_INLINE float name(float a) { return BRAZE_LIBM(name##f)(a); } \
  BRAZE_INLINE double name(double a) { return BRAZE_LIBM(name)(a); }
#define BRAZE_BINARY(name)                                                        \
  BRAZE_INLINE float name(float a, float b) { return BRAZE_LIBM(name##f)(a, b); } \
  BRAZE_INLINE double name(double a, double b) { return BRAZE_LIBM(name)(a, b); }
// clang-format off
BRAZE_UNARY_TRANSCENDENTALS(BRAZE_UNARY)
BRAZE_UNARY(ceil) BRAZE_UNARY(fabs) BRAZE_UNARY(floor) BRAZE_UNARY(lgamma) BRAZE_UNARY(rint) BRAZE_UNARY(sqrt)
BRAZE_UNARY(trunc)
BRAZE_BINARY_TRANSCENDENTALS(BRAZE_BINARY)
BRAZE_BINARY(copysign) BRAZE_BINARY(fmod)
#undef BRAZE_UNARY
#undef BRAZE_BINARY

BRAZE_INLINE float fma(float a, float b, float c) { return BRAZE_LIBM(fmaf)(a, b, c); }
BRAZE_INLINE double fma(double a, double b, double c) { return BRAZE_LIBM(fma)(a, b, c); }
// clang-format on

// Functions rather than operators, so that a target can put a faster form in their place.
template <typename T>
BRAZE_INLINE T divide(T a, T b) {
  return a / b;
}
template <typename T>
BRAZE_INLINE T inverseSqrt(T a) {
  return 1 / sqrt(a);
}
template <typename T>
BRAZE_INLINE T logistic(T a) {
  return 1 / (1 + exp(-a));
}
// An integer in a type whose overflow wraps. The host's compilers have a flag for that, and NVRTC has none.
template <typename T>
BRAZE_INLINE T wrapping(T a) {
  return a;
}
#ifdef __CUDACC__
BRAZE_INLINE unsigned wrapping(int a) { return a; }
BRAZE_INLINE unsigned long long wrapping(long long a) { return a; }
#endif
// Both hand on a NaN from either side.
template <typename T>
BRAZE_INLINE T greater(T a, T b) {
  return (a > b) | (a != a) ? a : b;
}
template <typename T>
BRAZE_INLINE T lesser(T a, T b) {
  return (a < b) | (a != a) ? a : b;
}

// Gives a remainder the divisor's sign, as Python does.
template <typename T>
BRAZE_INLINE T withDivisorsSign(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? T(rest + divisor) : rest;
}

// floor(a / b) would round twice: 2 // 0.2 is 9, although 2 / 0.2 rounds to 10.
template <typename T>
BRAZE_INLINE T floorQuotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b);
  const T quotient = (a - rest) / b - T(rest != withDivisorsSign(rest, b));
  if (quotient == 0) return copysign(T(0), a / b);
  const T below = floor(quotient);
  return quotient - below > T(0.5) ? below + 1 : below;
}

// Callers report a zero divisor. Neither it nor the least integer over -1 may trap.
template <typename T>
BRAZE_INLINE T integerQuotient(T a, T b) {
  if (b == 0) return 0;
  return b < 0 && b == T(-1) ? T(0 - static_cast<unsigned long long>(a)) : T(a / b);
}
template <typename T>
BRAZE_INLINE T integerRest(T a, T b) {
  return b == 0 || (b < 0 && b == T(-1)) ? T(0) : T(a % b);
}
template <typename T>
BRAZE_INLINE T integerFloorQuotient(T a, T b) {
  const T rest = integerRest(a, b);
  return T(integerQuotient(a, b) - T(rest != withDivisorsSign(rest, b)));
}

template <typename T>
BRAZE_INLINE T integerPower(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent % 2 == 0 ? T(1) : base) : T(0);
  unsigned long long result = 1;
  for (auto square = static_cast<unsigned long long>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return T(result);
}

// A count that is negative or past the width shifts everything out.
template <typename T>
BRAZE_INLINE T shiftLeft(T a, T count) {
  return static_cast<unsigned long long>(count) >= 8 * sizeof(T) ? T(0)
                                                                 : T(static_cast<unsigned long long>(a) << count);
}
template <typename T>
BRAZE_INLINE T shiftRight(T a, T count) {
  return static_cast<unsigned long long>(count) >= 8 * sizeof(T) ? T(a < 0 ? -1 : 0) : T(a >> count);
}

// Philox4x32-10 (Salmon et al., 2011). Element i of a random tensor is word i % 4 of the block for counter i / 4.
struct RandomBlock {
  unsigned words[4];
};
BRAZE_INLINE RandomBlock philox(unsigned long long seed, unsigned stream, unsigned long long counter) {
  RandomBlock block{{unsigned(counter), unsigned(counter >> 32), stream, 0}};
  auto key0 = unsigned(seed);
  auto key1 = unsigned(seed >> 32);
  BRAZE_UNROLL
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
    const unsigned long long first = 0xD2511F53ULL * block.words[0];
    const unsigned long long second = 0xCD9E8D57ULL * block.words[2];
    block = {{unsigned(second >> 32) ^ block.words[1] ^ key0, unsigned(second),
              unsigned(first >> 32) ^ block.words[3] ^ key1, unsigned(first)}};
  }
  return block;
}
BRAZE_INLINE float unitInterval(unsigned word) { return float(word >> 8) * 0x1p-24F; }
BRAZE_INLINE float randomAt(unsigned long long seed, unsigned stream, unsigned long long element) {
  const RandomBlock block = philox(seed, stream, element / 4);
  const unsigned even = element & 2 ? block.words[2] : block.words[0];
  const unsigned odd = element & 2 ? block.words[3] : block.words[1];
  return unitInterval(element & 1 ? odd : even);
}

}  // namespace braze::math
