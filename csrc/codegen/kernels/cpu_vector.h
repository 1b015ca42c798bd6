// SIMD vectors, in the vector extensions that GCC and Clang share. A scalar is a plain number. A mask has an int32 of 0
// or -1 in each lane.
#pragma once

#include "braze/codegen/kernels/common.h"

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define BRAZE_AVX512
#endif

namespace braze::math {

#if defined(BRAZE_AVX512)
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

template <typename T, int kLanes>
struct VecOf {
  typedef T type
      __attribute__((vector_size(sizeof(T) * kLanes)));  // NOLINT(modernize-use-using): GCC drops it from an alias.
};
template <typename T, int kLanes>
using Vec = typename VecOf<T, kLanes>::type;
template <int kLanes>
using Mask = Vec<int32, kLanes>;

template <typename V>
concept Vector = requires(V vector) {
  vector[0];
};

template <typename V>
BRAZE_INLINE auto laneOf(V value, int lane) {
  if constexpr (Vector<V>) {
    return value[lane];
  } else {
    return value;
  }
}
template <typename V>
using LaneOf = decltype(laneOf(V{}, 0));
template <typename V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);

int8 integerOfSize(Operand<1>);
short integerOfSize(Operand<2>);
int32 integerOfSize(Operand<4>);
int64 integerOfSize(Operand<8>);
template <int kBytes>
using IntegerOf = decltype(integerOfSize(Operand<kBytes>{}));

template <int kLanes, typename T>
BRAZE_INLINE auto splat(T value) {
  if constexpr (__is_same(T, bool)) {
    return Mask<kLanes>{} - int32(value);
  } else {
    // Subtracting 0 keeps the sign of -0.0, and adding it would not.
    return value - Vec<T, kLanes>{};
  }
}

template <typename T, int... kNumbers>
BRAZE_INLINE auto vectorOf(Sequence<kNumbers...> /*numbers*/) {
  return Vec<T, sizeof...(kNumbers)>{kNumbers...};
}
template <typename T, int kLanes>
BRAZE_INLINE Vec<T, kLanes> laneNumbers() {
  return vectorOf<T>(upTo<kLanes>());
}

// GCC would widen these half a register at a time.
template <typename To, typename V>
inline constexpr bool kWidensAtOnce = (__is_same(To, int32) || __is_same(To, uint32)) && kLanesOf<V> >= 8 &&
                                      4 * kLanesOf<V> <= kRegisterBytes &&
                                      (sizeof(LaneOf<V>) == 1 || __is_same(LaneOf<V>, bits16));

template <typename To, typename V>
BRAZE_INLINE auto convert(V value) {
  if constexpr (!Vector<V>) {
    return To(value);
#if defined(__AVX2__) && !defined(__clang__)
  } else if constexpr (kWidensAtOnce<To, V>) {
    Vec<To, kLanesOf<V>> wide;
    // clang-format off
    if constexpr (__is_same(LaneOf<V>, int8)) asm("vpmovsxbd %x1, %0" : "=v"(wide) : "vm"(value));
    if constexpr (__is_same(LaneOf<V>, uint8)) asm("vpmovzxbd %x1, %0" : "=v"(wide) : "vm"(value));
    if constexpr (__is_same(LaneOf<V>, bits16)) asm("vpmovzxwd %1, %0" : "=v"(wide) : "vm"(value));
    // clang-format on
    return wide;
  } else if constexpr (kWidensAtOnce<int32, V>) {
    return sizeof(To) < 4 ? __builtin_convertvector(value, Vec<To, kLanesOf<V>>) : convert<To>(convert<int32>(value));
#endif
  } else if constexpr (sizeof(LaneOf<V>) == 1 && sizeof(To) >= 4) {
    // GCC widens a byte in vectors only one doubling at a time.
    return convert<To>(convert<int32>(convert<short>(value)));
  } else {
    return __builtin_convertvector(value, Vec<To, kLanesOf<V>>);
  }
}

template <typename V>
BRAZE_INLINE auto toMask(V comparison) {
  if constexpr (Vector<V>) {
    return convert<int32>(comparison);
  } else {
    return bool(comparison);
  }
}
template <typename V>
BRAZE_INLINE auto isNonzero(V value) {
  return toMask(value != 0);
}

template <Vector M, Vector V>
BRAZE_INLINE V select(M mask, V if_true, V if_false) {
  return convert<IntegerOf<sizeof(LaneOf<V>)>>(mask) != 0 ? if_true : if_false;
}

// One bit for each lane of a mask.
template <Vector M>
BRAZE_INLINE uint32 bitsOf(M mask) {
#ifdef BRAZE_AVX512
  if constexpr (sizeof(M) == 64) return __builtin_ia32_cvtd2mask512(mask);
#endif
#ifdef __AVX__
  if constexpr (sizeof(M) == 32) return __builtin_ia32_movmskps256(Vec<float, kLanesOf<M>>(mask));
#endif
  uint32 bits = 0;
  BRAZE_UNROLL
  for (int lane = 0; lane < kLanesOf<M>; ++lane) bits |= (mask[lane] & 1U) << lane;
  return bits;
}
BRAZE_INLINE bool anyLane(bool mask) { return mask; }
template <Vector M>
BRAZE_INLINE bool anyLane(M mask) {
  return bitsOf(mask) != 0;
}

// A mask with a bit for each lane, for the edges of an axis. Only a vector at an edge is cut, and the others need no
// masking at all.
template <int kLanes>
struct LaneSet {
  static constexpr uint32 kAll = ~0U >> (32 - kLanes);

  BRAZE_INLINE bool isWhole() const { return __builtin_expect(bits == kAll, 1); }
  BRAZE_INLINE Mask<kLanes> mask() const {
    return (splat<kLanes>(bits) & (splat<kLanes>(1U) << laneNumbers<uint32, kLanes>())) != 0;
  }

  uint32 bits;
};
template <int kLanes>
BRAZE_INLINE uint32 bitsOf(LaneSet<kLanes> lanes) {
  return lanes.bits;
}
template <int kLanes>
BRAZE_INLINE bool laneOf(LaneSet<kLanes> lanes, int lane) {
  return (lanes.bits >> lane & 1) != 0;
}
template <int kLanes>
BRAZE_INLINE bool anyLane(LaneSet<kLanes> lanes) {
  return lanes.bits != 0;
}

template <int kLanes, typename Index>
BRAZE_INLINE LaneSet<kLanes> lanesBelow(Index end) {
  if (__builtin_expect(end >= kLanes, 1)) return {LaneSet<kLanes>::kAll};
  return {end > 0 ? (1U << end) - 1 : 0};
}
template <int kLanes, typename Index>
BRAZE_INLINE LaneSet<kLanes> lanesFrom(Index first) {
  if (__builtin_expect(first <= 0, 1)) return {LaneSet<kLanes>::kAll};
  return {first < kLanes ? LaneSet<kLanes>::kAll & ~0U << first : 0};
}

// Where one is a bool, it is the first.
template <typename A, typename B>
BRAZE_INLINE auto bothOf(A a, B b) {
  constexpr bool kFirstIsSet = requires { a.bits; };
  constexpr bool kSecondIsSet = requires { b.bits; };
  if constexpr (kFirstIsSet && kSecondIsSet) {
    uint32 bits = a.bits & b.bits;
    // Or GCC would copy the loop's body for each way that the edges can fall, which runs at half the speed.
    asm("" : "+r"(bits));
    return B{bits};
  } else if constexpr (kFirstIsSet) {
    return a.mask() & b;
  } else if constexpr (kSecondIsSet && Vector<A>) {
    return a & b.mask();
  } else if constexpr (kSecondIsSet) {
    return B{a ? b.bits : 0};
  } else if constexpr (Vector<B> && !Vector<A>) {
    return splat<kLanesOf<B>>(a) & b;
  } else {
    return B(a & b);
  }
}

// An op that has no vector form. Operands may be scalars.
template <typename Op, typename... Operands>
BRAZE_INLINE auto byLane(Operands... operands) {
  constexpr int kLanes = ((kLanesOf<Operands> - 1) | ...) + 1;
  Vec<decltype(Op::of(laneOf(operands, 0)...)), kLanes> result;
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = Op::of(laneOf(operands, lane)...);
  return result;
}

template <Vector V>
BRAZE_INLINE V quotientOf(V dividend, Divisor divisor) {
  if constexpr (sizeof(LaneOf<V>) == 4) {
    return convert<int32>(convert<uint64>(convert<uint32>(dividend)) * divisor.multiplier >> divisor.shift);
  } else {
    return dividend / divisor.value;
  }
}

// The lanes with these numbers, where those of `b` follow those of `a`.
template <int... kNumbers, Vector V>
BRAZE_INLINE V shuffled(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kNumbers...);
#else
  return __builtin_shuffle(a, b, Vec<IntegerOf<sizeof(LaneOf<V>)>, sizeof...(kNumbers)>{kNumbers...});
#endif
}

// Lanes kStart, kStart + kLanes / 2, ... : the lower or the upper half of each, interleaved.
template <int kStart, Vector V, int... kLanes>
BRAZE_INLINE V interleave(V a, V b, Sequence<kLanes...> /*lanes*/) {
  return shuffled<(kStart + kLanes / 2 + kLanes % 2 * kLanesOf<V>)...>(a, b);
}

template <Vector V, int... kLanes>
BRAZE_INLINE V reversed(V values, Sequence<kLanes...> /*lanes*/) {
  return shuffled<(kLanesOf<V> - 1 - kLanes)...>(values, values);
}
template <Vector V>
BRAZE_INLINE V reversed(V values) {
  return reversed(values, upTo<kLanesOf<V>>());
}
template <int kLanes>
BRAZE_INLINE LaneSet<kLanes> reversed(LaneSet<kLanes> lanes) {
  if (lanes.isWhole()) return lanes;
  uint32 bits = __builtin_bswap32(lanes.bits);
  bits = (bits & 0x0F0F0F0F) << 4 | (bits >> 4 & 0x0F0F0F0F);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
  return {bits >> (32 - kLanes)};
}

// Each lane plus all before it.
template <int kDistance, Vector V, int... kLanes>
BRAZE_INLINE V runInLanes(V values, Sequence<kLanes...> lanes) {
  if constexpr (kDistance < kLanesOf<V>) {
    return runInLanes<2 * kDistance>(values + shuffled<(kLanesOf<V> + kLanes - kDistance)...>(V{}, values), lanes);
  } else {
    return values;
  }
}
template <Vector V>
BRAZE_INLINE V runInLanes(V values) {
  return runInLanes<1>(values, upTo<kLanesOf<V>>());
}

// Transposes a square of vectors, in log2(kCount) perfect shuffles.
template <Vector V, int kCount>
BRAZE_INLINE void transpose(V (&rows)[kCount]) {
  BRAZE_UNROLL
  for (int done = 1; done < kCount; done *= 2) {
    V next[kCount];
    BRAZE_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + kCount / 2], upTo<kCount>());
      next[2 * i + 1] = interleave<kCount / 2>(rows[i], rows[i + kCount / 2], upTo<kCount>());
    }
    BRAZE_UNROLL
    for (int i = 0; i < kCount; ++i) rows[i] = next[i];
  }
}

// The lanes of `low`, and then those of `high`.
template <Vector V, int... kLanes>
BRAZE_INLINE auto joined(V low, V high, Sequence<kLanes...> /*lanes*/) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(low, high, kLanes...);
#else
  return bitCast<Vec<LaneOf<V>, sizeof...(kLanes)>>(List<V, 2>{{low, high}});
#endif
}
template <Vector V>
BRAZE_INLINE auto joined(V low, V high) {
  return joined(low, high, upTo<2 * kLanesOf<V>>());
}

// The lower or upper half; of two lanes, a scalar.
template <int kHalf, Vector V>
BRAZE_INLINE auto halfOf(V vector) {
  if constexpr (kLanesOf<V> == 2) {
    return vector[kHalf];
  } else {
    return bitCast<List<Vec<LaneOf<V>, kLanesOf<V> / 2>, 2>>(vector).items[kHalf];
  }
}

}  // namespace braze::math
