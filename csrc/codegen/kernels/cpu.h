// All that a generated CPU kernel calls.
#pragma once

#include "braze/codegen/kernels/cpu_memory.h"
#include "braze/codegen/kernels/cpu_transcendentals.h"
#include "braze/codegen/kernels/reducers.h"

#define BRAZE_ROLLED
// A copy, which no store can change.
#define BRAZE_MEMBER(arguments) decltype(copyOf(arguments))(arguments)

namespace braze::math {

// A local copy of the pointer, which would otherwise be read again after every store.
struct Context {
  unsigned char* shared;
  CpuContext& host;
};

template <typename T>
T copyOf(T value);

template <typename... Fields>
BRAZE_INLINE State<Fields...> stateOf(Fields... fields) {
  return {fields...};
}

template <typename Reducer>
inline constexpr bool kIsExtreme = __is_same(Reducer, Max) || __is_same(Reducer, Min);

template <typename Reducer, typename S>
BRAZE_INLINE S merge(S running, S element) {
  // The first is tested for NaN, and that should not lengthen the chain of dependent instructions.
  return kIsExtreme<Reducer> ? Reducer::of(element, running) : Reducer::of(running, element);
}

// Moves a running state into `earlier` now and then, since a long chain of additions loses accuracy.
template <typename Reducer, int kTermsPerStep, typename S>
BRAZE_INLINE void carry(int& steps, S& earlier, S& running, const S& identity) {
  if (kIsExtreme<Reducer> || ++steps % ((63 + kTermsPerStep) / kTermsPerStep) != 0) return;
  earlier = merge<Reducer>(earlier, running);
  running = identity;
}

template <int kHalf, typename S, int... kFields>
BRAZE_INLINE auto halfState(S state, Sequence<kFields...> /*fields*/) {
  return stateOf(halfOf<kHalf>(fieldOf<kFields>(state))...);
}

// Merges the lanes of a state.
template <typename Reducer, typename First, typename... Rest>
BRAZE_INLINE auto fold(State<First, Rest...> state) {
  if constexpr (Vector<First>) {
    constexpr auto kFields = upTo<1 + sizeof...(Rest)>();
    return fold<Reducer>(Reducer::of(halfState<0>(state, kFields), halfState<1>(state, kFields)));
  } else {
    return state;
  }
}

// The kernel runs on with a harmless value, and the host throws afterwards.
__attribute__((noinline, cold)) inline void report(CpuContext& context, Fault fault, const char* op, int64 value,
                                                   int64 bound) {
  if (context.fault == Fault::None) context = {context.shared, fault, op, value, bound};
}

template <bool kWraps, typename V, typename Index, typename M>
BRAZE_INLINE auto checkedIndex(Context& context, V given, Index bound, M mask, const char* op) {
  auto index = convert<int64>(given);
  if constexpr (kWraps) index += index >> 63 & bound;
  if constexpr (!Vector<V>) {
    if (__builtin_expect(uint64(index) < uint64(bound), 1)) return Index(index);
    if (mask) report(context.host, Fault::IndexOutOfRange, op, given, bound);
    return Index(0);
  } else {
    // Shifts rather than comparisons, which a vector wider than a register would do lane by lane.
    const auto outside = (index | (bound - 1 - index)) >> 63;
    const auto wrong = toMask(convert<int32>(outside) != 0);
    if (__builtin_expect(anyLane(wrong), 0)) {
      for (int lane = 0; lane < kLanesOf<V>; ++lane) {
        if (wrong[lane] && laneOf(mask, lane)) report(context.host, Fault::IndexOutOfRange, op, given[lane], bound);
      }
    }
    return convert<Index>(index & ~outside);
  }
}

template <typename V, typename M>
BRAZE_INLINE void checkDivisor(Context& context, V divisor, M mask, const char* op) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    if (laneOf(divisor, lane) == 0 && laneOf(mask, lane)) report(context.host, Fault::DivisionByZero, op, 0, 0);
  }
}

template <typename V>
BRAZE_INLINE auto randomEach(int64 seed, uint32 stream, V positions) {
  if constexpr (Vector<V>) {
    Vec<float, kLanesOf<V>> values;
    _Pragma("omp simd") for (int lane = 0; lane < kLanesOf<V>; ++lane) values[lane] =
        randomAt(seed, stream, positions[lane]);
    return values;
  } else {
    return randomAt(seed, stream, positions);
  }
}

template <int kLanes>
BRAZE_INLINE Vec<float, kLanes> randomRun(int64 seed, uint32 stream, int64 start) {
  List<RandomBlock, kLanes / 4> blocks;
  BRAZE_UNROLL
  for (int i = 0; i < kLanes / 4; ++i) blocks.items[i] = philox(seed, stream, start / 4 + i);
  return convert<float>(convert<int32>(bitCast<Vec<uint32, kLanes>>(blocks) >> 8)) * 0x1p-24F;
}

}  // namespace braze::math
