// Vector forms of the transcendental functions. Most are calls into glibc. A call loses every vector register, so those
// that neural networks spend their time in are written out for float32.
#pragma once

#include "braze/codegen/kernels/cpu_math.h"

namespace braze::math {

// glibc's vector functions are named by instruction set and lane count. Without them, lane by lane.
#if defined(BRAZE_LIBMVEC) && defined(BRAZE_AVX512)
#define BRAZE_WIDTHS(X, name) \
  X(name, name##f, eN16, float, 16) X(name, name##f, dN8, float, 8) X(name, name, eN8, double, 8)
#elif defined(BRAZE_LIBMVEC) && defined(__AVX2__)
#define BRAZE_WIDTHS(X, name) \
  X(name, name##f, dN8, float, 8) X(name, name##f, bN4, float, 4) X(name, name, dN4, double, 4)
#elif defined(BRAZE_LIBMVEC) && defined(__SSE2__)
#define BRAZE_WIDTHS(X, name) X(name, name##f, bN4, float, 4) X(name, name, bN2, double, 2)
#else
#define BRAZE_WIDTHS(X, name)
#endif
#define BRAZE_LIBMVEC_UNARY(name, symbol, isa, T, lanes) \
  Vec<T, lanes> name##Lanes(Vec<T, lanes>) asm("_ZGV" #isa "v_" #symbol) __attribute__((const));
#define BRAZE_LIBMVEC_BINARY(name, symbol, isa, T, lanes) \
  Vec<T, lanes> name(Vec<T, lanes>, Vec<T, lanes>) asm("_ZGV" #isa "vv_" #symbol) __attribute__((const));
#define BRAZE_UNARY(name)                                          \
  template <Vector V>                                              \
  V name##Lanes(V a) {                                             \
    for (int i = 0; i < kLanesOf<V>; ++i) a[i] = math::name(a[i]); \
    return a;                                                      \
  }                                                                \
  BRAZE_WIDTHS(BRAZE_LIBMVEC_UNARY, name)                          \
  template <Vector V>                                              \
  BRAZE_INLINE V name(V a) {                                       \
    return name##Lanes(a);                                         \
  }
#define BRAZE_BINARY(name)                                               \
  template <Vector V>                                                    \
  V name(V a, V b) {                                                     \
    for (int i = 0; i < kLanesOf<V>; ++i) a[i] = math::name(a[i], b[i]); \
    return a;                                                            \
  }                                                                      \
  BRAZE_WIDTHS(BRAZE_LIBMVEC_BINARY, name)
BRAZE_UNARY_TRANSCENDENTALS(BRAZE_UNARY)
BRAZE_BINARY_TRANSCENDENTALS(BRAZE_BINARY)
#undef BRAZE_UNARY
#undef BRAZE_BINARY

// From the constant term up, in pairs, which halves the chain of dependent instructions.
template <FloatVector V>
BRAZE_INLINE V polynomial(V /*x*/, float constant) {
  return constant - V{};
}
template <FloatVector V, typename... Rest>
BRAZE_INLINE V polynomial(V x, float constant, float linear, Rest... rest) {
  const V pair = fma(linear - V{}, x, constant - V{});
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else {
    return fma(polynomial(x, rest...), x * x, pair);
  }
}

// e^x = 2^power * (1 + excess), for |x| <= 170. Unless kExact, the error grows with |x|.
template <FloatVector V, bool kExact>
struct Exponential {
  BRAZE_INLINE explicit Exponential(V x) {
    // Adding this leaves a whole number in the last bits, with the bias of an exponent.
    constexpr float kRounder = 0x1.8p23F + 127;
    shifted = polynomial(x, kRounder, 1.44269504F);
    power = shifted - kRounder;
    // ln 2 in two parts, the first so short that its product is exact.
    const V rest = kExact ? fma(power, 2.12194440e-4F - V{}, fma(power, -0.693359375F - V{}, x))
                          : fma(power, -0.69314718F - V{}, x);
    // A minimax fit on [-ln 2 / 2, ln 2 / 2].
    excess =
        fma(polynomial(rest, 0.49999997F, 0.16666545F, 0.041667446F, 0.008366433F, 0.0013869788F), rest * rest, rest);
  }

  BRAZE_INLINE V value() const {
#ifdef BRAZE_AVX512
    if constexpr (sizeof(V) >= 16) {
      V scaled;
      asm("vscalefps %2, %1, %0" : "=v"(scaled) : "v"(excess + 1), "v"(power));
      return scaled;
    }
#endif
    // In two factors, each of which is a normal number.
    const Bits biased = Bits(shifted) - 0x4B400000 + 127;
    return (excess + 1) * V(biased >> 1 << 23) * V((biased - (biased >> 1)) << 23);
  }
  // For |x| <= 87.
  BRAZE_INLINE V minusOne() const {
    const V scale = V(Bits(shifted) << 23);
    return fma(scale, excess, scale - 1);
  }

  using Bits = Mask<kLanesOf<V>>;
  V shifted;
  V power;
  V excess;
};

template <FloatVector V>
BRAZE_INLINE V exp(V a) {
  return Exponential<V, true>(atLeast(atMost(a, 90), -170)).value();
}

template <FloatVector V>
BRAZE_INLINE V tanh(V a) {
  const V excess = Exponential<V, false>(atMost(fabs(a), 10) * 2).minusOne();
  return copysign(excess / (excess + 2), a);
}

template <FloatVector V>
BRAZE_INLINE V erf(V a) {
  const V x = atMost(fabs(a), 4);
  // A minimax fit of ln(erfc(x)) / x + 1 on [0, 4], weighted by its effect on the result.
  const V slope = polynomial(x, -0.12837921F, -0.63661635F, -0.10281569F, 0.01932603F, -0.00021262355F, -0.0012461678F,
                             0.00037881586F, -4.0379728e-05F);
  return copysign(Exponential<V, false>(fma(slope, x, -x)).minusOne(), a);
}

template <Vector V>
BRAZE_INLINE V logistic(V a) {
  return 1 / (1 + exp(-a));
}

// For reducers, where a GPU has quicker forms.
template <typename V>
BRAZE_INLINE V quickDivide(V a, V b) {
  return a / b;
}
template <typename V>
BRAZE_INLINE V weightExp(V a) {
  return exp(a);
}

}  // namespace braze::math
