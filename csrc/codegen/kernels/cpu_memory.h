// Loads and stores of vectors. A mask is a bool, a LaneSet or a Mask; lanes outside it are never written, and
// are read only between wanted ones.
#pragma once

#include "braze/codegen/kernels/cpu_vector.h"

namespace braze::math {

inline constexpr int kCacheLine = 64;

// Into the second-level cache. The address need not be valid.
BRAZE_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
BRAZE_INLINE void prefetchToWrite(const void* address) { __builtin_prefetch(address, 1); }

template <int kLanes, typename T>
BRAZE_INLINE Vec<T, kLanes> loadWhole(const T* memory) {
  Vec<T, kLanes> vector;
  __builtin_memcpy(&vector, memory, sizeof(vector));
  return vector;
}
template <typename T, Vector V>
BRAZE_INLINE void storeWhole(T* memory, V vector) {
  __builtin_memcpy(memory, &vector, sizeof(vector));
}

template <int kLanes, typename T>
__attribute__((noinline)) Vec<T, kLanes> loadLanes(const T* memory, uint32 bits) {
  Vec<T, kLanes> vector{};
  for (; bits != 0; bits &= bits - 1) vector[__builtin_ctz(bits)] = memory[__builtin_ctz(bits)];
  return vector;
}
template <typename T, Vector V>
__attribute__((noinline)) void storeLanes(T* memory, V vector, uint32 bits) {
  for (; bits != 0; bits &= bits - 1) memory[__builtin_ctz(bits)] = vector[__builtin_ctz(bits)];
}

// The instruction for each width of lane.
#define BRAZE_BY_WIDTH(T, X)      \
  if constexpr (sizeof(T) == 1) { \
    X("vmovdqu8");                \
  }                               \
  if constexpr (sizeof(T) == 2) { \
    X("vmovdqu16");               \
  }                               \
  if constexpr (sizeof(T) == 4) { \
    X("vmovdqu32");               \
  }                               \
  if constexpr (sizeof(T) == 8) { \
    X("vmovdqu64");               \
  }

template <typename V>
inline constexpr bool kHasMaskedMoves =
#ifdef BRAZE_AVX512
    sizeof(V) >= 16 && sizeof(V) <= 64;
#else
    false;
#endif

template <int kLanes, typename T>
BRAZE_INLINE Vec<T, kLanes> loadSome(const T* memory, uint32 bits) {
  using V = Vec<T, kLanes>;
  if constexpr (kHasMaskedMoves<V>) {
    V vector;
#define BRAZE_LOAD(move) \
  asm(move " %1, %0%{%2%}%{z%}" : "=v"(vector) : "m"(*reinterpret_cast<const V*>(memory)), "Yk"(bits))
    BRAZE_BY_WIDTH(T, BRAZE_LOAD)
    return vector;
  } else if constexpr (kHasMaskedMoves<Vec<T, kLanes / 2>>) {
    return joined(loadSome<kLanes / 2>(memory, bits), loadSome<kLanes / 2>(memory + kLanes / 2, bits >> kLanes / 2));
  } else {
    return bits == LaneSet<kLanes>::kAll ? loadWhole<kLanes>(memory) : loadLanes<kLanes>(memory, bits);
  }
}

template <typename T, Vector V>
BRAZE_INLINE void storeSome(T* memory, V vector, uint32 bits) {
  if constexpr (kHasMaskedMoves<V>) {
#define BRAZE_STORE(move) asm(move " %1, %0%{%2%}" : "+m"(*reinterpret_cast<V*>(memory)) : "v"(vector), "Yk"(bits))
    BRAZE_BY_WIDTH(T, BRAZE_STORE)
  } else {
    bits == LaneSet<kLanesOf<V>>::kAll ? storeWhole(memory, vector) : storeLanes(memory, vector, bits);
  }
}

template <int kLanes, bool kIsAligned, typename T, typename Index, typename M>
BRAZE_INLINE Vec<T, kLanes> load(const T* memory, Index offset, M mask) {
  if constexpr (Vector<M>) {
    return loadSome<kLanes>(memory + offset, bitsOf(mask));
  } else {
    return mask ? loadWhole<kLanes>(memory + offset) : Vec<T, kLanes>{};
  }
}
template <bool kIsAligned, typename T, typename Index, Vector V, typename M>
BRAZE_INLINE void store(T* memory, Index offset, V vector, M mask) {
  if constexpr (Vector<M>) {
    storeSome(memory + offset, vector, bitsOf(mask));
  } else if (mask) {
    storeWhole(memory + offset, vector);
  }
}

template <int kLanes, bool kIsAligned, typename T, typename Index>
BRAZE_INLINE Vec<T, kLanes> load(const T* memory, Index offset, LaneSet<kLanes> lanes) {
  if (lanes.isWhole()) return loadWhole<kLanes>(memory + offset);
  // A masked load from a page that is not mapped is very slow.
  return lanes.bits == 0 ? Vec<T, kLanes>{} : loadSome<kLanes>(memory + offset, lanes.bits);
}
template <bool kIsAligned, typename T, typename Index, Vector V, int kLanes>
BRAZE_INLINE void store(T* memory, Index offset, V vector, LaneSet<kLanes> lanes) {
  lanes.isWhole() ? storeWhole(memory + offset, vector) : storeSome(memory + offset, vector, lanes.bits);
}

template <int kLanes, Vector V>
BRAZE_INLINE V select(LaneSet<kLanes> lanes, V if_true, V if_false) {
  if (lanes.isWhole()) return if_true;
  if constexpr (kHasMaskedMoves<V>) {
#define BRAZE_BLEND(move) asm(move " %1, %0%{%2%}" : "+v"(if_false) : "v"(if_true), "Yk"(lanes.bits))
    BRAZE_BY_WIDTH(LaneOf<V>, BRAZE_BLEND)
    return if_false;
  } else {
    return select(lanes.mask(), if_true, if_false);
  }
}

// Every kStep-th element, picked from the vectors that cover them. Nothing is read beyond the first or last wanted
// lane.
template <int kStep, int kLanes>
struct SpacedLoad {
  // The last piece ends with the last lane's element.
  static constexpr int startOf(int piece) {
    constexpr int kLastStart = (kLanes - 1) * (kStep - 1);
    return piece * kLanes < kLastStart ? piece * kLanes : kLastStart;
  }
  static constexpr int sourceOf(int lane, int piece) {
    const int owner = lane * kStep / kLanes;
    if (owner == piece) return kLanes + lane * kStep - startOf(piece);
    return owner == 0 && piece == 1 ? lane * kStep : lane;
  }

  template <int kPiece, typename Load, int... kNumbers>
  static BRAZE_INLINE auto upToPiece(Load load, Sequence<kNumbers...> lanes) {
    if constexpr (kPiece == 0) {
      return load(0);
    } else {
      return shuffled<sourceOf(kNumbers, kPiece)...>(upToPiece<kPiece - 1>(load, lanes), load(startOf(kPiece)));
    }
  }

  template <typename T>
  static BRAZE_INLINE Vec<T, kLanes> of(const T* memory, uint32 bits) {
    if (LaneSet<kLanes>{bits}.isWhole())
      return upToPiece<kStep - 1>([&](int start) { return loadWhole<kLanes>(memory + start); }, upTo<kLanes>());
    if (bits == 0) return Vec<T, kLanes>{};
    const int first = __builtin_ctz(bits) * kStep;
    const int end = (31 - __builtin_clz(bits)) * kStep + 1;
    const auto loadPart = [&](int start) {
      return load<kLanes, false>(memory, start,
                                 bothOf(lanesFrom<kLanes>(first - start), lanesBelow<kLanes>(end - start)));
    };
    return upToPiece<kStep - 1>(loadPart, upTo<kLanes>());
  }
};
template <int kStep, int kLanes, typename T, typename Index, typename M>
BRAZE_INLINE Vec<T, kLanes> loadSpaced(const T* memory, Index offset, M mask) {
  if constexpr (__is_same(M, bool)) {
    return SpacedLoad<kStep, kLanes>::of(memory + offset, mask ? LaneSet<kLanes>::kAll : 0);
  } else {
    return SpacedLoad<kStep, kLanes>::of(memory + offset, bitsOf(mask));
  }
}

// Transposes squares of kLanes vectors where they are. A spare vector follows each.
template <int kLanes, typename T>
__attribute__((noinline)) void transposeSquares(T* squares, int64 elements) {
  for (const T* end = squares + elements; squares < end; squares += kLanes * (kLanes + 1)) {
    Vec<T, kLanes> square[kLanes];
    BRAZE_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = loadWhole<kLanes>(squares + i * kLanes);
    transpose(square);
    BRAZE_UNROLL
    for (int i = 0; i < kLanes; ++i) storeWhole(squares + i * kLanes, square[i]);
  }
}

// A vector's lanes in memory, where scalar code can read them cheaply.
template <Vector V>
BRAZE_INLINE List<LaneOf<V>, kLanesOf<V>> spill(V vector) {
  List<LaneOf<V>, kLanesOf<V>> lanes;
  storeWhole(lanes.items, vector);
  // Or the compiler would take each lane out of the register again.
  asm("" : "+m"(lanes));
  return lanes;
}

template <typename T, typename Index, int... kLanes>
BRAZE_INLINE auto gatherLanes(const T* memory, const Index* offsets, Sequence<kLanes...> /*lanes*/) {
  [[maybe_unused]] constexpr int kCount = sizeof...(kLanes);
#ifdef __AVX__
  // Left to itself, GCC loads all the offsets first, and has no registers for them.
  if constexpr (sizeof(T) == 4 && sizeof(Index) == 4 && kCount > 4) {
    return joined(gatherLanes(memory, offsets, upTo<kCount / 2>()),
                  gatherLanes(memory, offsets + kCount / 2, upTo<kCount / 2>()));
  } else if constexpr (sizeof(T) == 4 && sizeof(Index) == 4 && kCount == 4) {
    Vec<T, 4> values;
    int64 offset = 0;
    asm("movslq %3, %1; vmovss (%2,%1,4), %0\n"
        "movslq %4, %1; vinsertps $0x10, (%2,%1,4), %0, %0\n"
        "movslq %5, %1; vinsertps $0x20, (%2,%1,4), %0, %0\n"
        "movslq %6, %1; vinsertps $0x30, (%2,%1,4), %0, %0"
        : "=v"(values), "=&r"(offset)
        : "r"(memory), "m"(offsets[0]), "m"(offsets[1]), "m"(offsets[2]), "m"(offsets[3]),
          "m"(*reinterpret_cast<const List<T, 1 << 28>*>(memory)));
    return values;
  } else
#endif
    return Vec<T, sizeof...(kLanes)>{memory[offsets[kLanes]]...};
}
template <typename T, typename Index, int kLanes>
BRAZE_INLINE Vec<T, kLanes> gather(const T* memory, const List<Index, kLanes>& offsets) {
  // Only AMD has SSE4A, and its gather instructions are slower than single loads.
#if defined(BRAZE_AVX512) && !defined(__SSE4A__)
  if constexpr (sizeof(T) == 4 && sizeof(Index) == 4 && kLanes == 16)
    return Vec<T, 16>(__builtin_ia32_gathersiv16sf(Vec<float, 16>{}, memory, loadWhole<16>(offsets.items), -1, 4));
#endif
  return gatherLanes(memory, offsets.items, upTo<kLanes>());
}

template <typename T, Vector Offsets, Vector V, typename M>
BRAZE_INLINE void scatter(T* memory, Offsets offsets, V vector, M mask) {
  const auto places = spill(offsets);
  const auto values = spill(vector);
  if constexpr (requires { mask.bits; }) {
    if (mask.isWhole()) return scatter(memory, offsets, vector, true);
  }
  BRAZE_UNROLL
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    if (laneOf(mask, lane)) memory[places.items[lane]] = values.items[lane];
  }
}

}  // namespace braze::math
