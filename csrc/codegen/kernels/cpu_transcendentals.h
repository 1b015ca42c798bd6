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

#ifndef BRAZE_AVX512
template <FloatVector V>
BRAZE_INLINE V erf(V a) {
  const V x = atMost(fabs(a), 4);
  // A minimax fit of ln(erfc(x)) / x + 1 on [0, 4], weighted by its effect on the result.
  const V slope = polynomial(x, -0.12837921F, -0.63661635F, -0.10281569F, 0.01932603F, -0.00021262355F, -0.0012461678F,
                             0.00037881586F, -4.0379728e-05F);
  return copysign(Exponential<V, false>(fma(slope, x, -x)).minusOne(), a);
}
#else
// Here a register holds a table, which halves the work and the chain of dependent instructions.
BRAZE_INLINE Vec<float, 16> erf(Vec<float, 16> a) {
  using V = Vec<float, 16>;
  constexpr float kSpacing = 17.0F / 64;
  // From the constant term up, fits on the Chebyshev nodes of the interval around each multiple of the spacing.
  static constexpr V kTerms[] = {
      {0, 0.29282323F, 0.54752845F, 0.740237F, 0.8670583F, 0.93965334F, 0.9757977F, 0.9914503F, 0.997346F, 0.9992774F,
       0.9998277F, 0.99996406F, 0.99999344F, 0.999999F, 0.9999999F, 1.0F},
      {1.1283791F, 1.0515083F, 0.8509139F, 0.5979623F, 0.3649029F, 0.1933731F, 0.08898772F, 0.035561446F, 0.012340819F,
       0.0037189808F, 0.0009732385F, 0.00022117198F, 4.3647215e-05F, 7.479952e-06F, 1.1131589e-06F, 1.4385728e-07F},
      {0, -0.27929956F, -0.45203954F, -0.47649762F, -0.38771117F, -0.25682753F, -0.14182694F, -0.06612289F,
       -0.026223931F, -0.008890149F, -0.0025847966F, -0.0006460647F, -0.00013906384F, -2.5811518e-05F, -4.135401e-06F,
       -5.7236923e-07F},
      {-0.3761217F, -0.30103812F, -0.123539746F, 0.053815365F, 0.15298973F, 0.16293815F, 0.121027246F, 0.07011138F,
       0.033037916F, 0.012929824F, 0.004253296F, 0.0011849602F, 0.00028103316F, 5.6947512e-05F, 9.886193e-06F,
       1.4733802e-06F},
      {0, 0.13197246F, 0.1822168F, 0.13684188F, 0.04823851F, -0.022004558F, -0.048751432F, -0.04301582F, -0.026408268F,
       -0.012573312F, -0.004842928F, -0.0015418057F, -0.00041085845F, -9.23921e-05F, -1.7631868e-05F, -2.8671398e-06F},
      {0.112129904F, 0.07571314F, -0.0016918667F, -0.05935563F, -0.06589422F, -0.03686859F, -0.0051471866F,
       0.010894901F, 0.01243758F, 0.008071981F, 0.00383164F, 0.0014309341F, 0.00043437185F, 0.0001091186F,
       2.2938262e-05F, 4.0652612e-06F}};
  // Adding this leaves the interval's number in the last bits.
  constexpr float kRounder = 0x1.8p23F;
  const V x = atMost(fabs(a), 15 * kSpacing);
  const V interval = polynomial(x, kRounder, 1 / kSpacing);
  const V rest = fma(interval - kRounder, -kSpacing - V{}, x);
  V sum{};
  BRAZE_UNROLL
  for (int power = 5; power >= 0; --power) {
    V term;
    asm("vpermps %2, %1, %0" : "=v"(term) : "v"(interval), "vm"(kTerms[power]));
    sum = power == 5 ? term : fma(sum, rest, term);
  }
  return copysign(sum, a);
}
template <FloatVector V>
BRAZE_INLINE V erf(V a) {
  return halfOf<0>(erf(joined(a, a)));
}
#endif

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
