// What a row carries along a streamed axis: the states of its reductions, and the maximum of an online softmax. Include
// this after a back end's own header.
#pragma once

#include "braze/codegen/kernels/reducers.h"

namespace braze::math {

template <typename T>
BRAZE_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

// The chunks that one tile of rows takes. In those that are inside, no mask or edge needs a test.
struct Span {
  int first;
  int end;
  int first_inside;
  int end_inside;

  BRAZE_INLINE bool isInside(int chunk) const { return chunk >= first_inside && chunk < end_inside; }
};

template <typename Kernel>
BRAZE_INLINE Span spanOf(const typename Kernel::Arguments& args, int batch, int first_row, int rows) {
  constexpr uint32 kChunk = Kernel::kChunk;
  const auto band = Kernel::band(args, batch, first_row, smaller(first_row + rows, int(args.rows)) - 1);
  const auto [first, end, first_inside, end_inside] = band.items;
  return {int(first / kChunk), int((end + kChunk - 1) / kChunk), int((first_inside + kChunk - 1) / kChunk),
          int(end_inside / kChunk)};
}

// In a stream, a tag of 1 marks a sum of exp(x - maximum), which must follow the maximum as that grows.
struct NoStates {};
template <typename Reducer, int kTag, typename S, typename Rest>
struct States {
  S state;
  Rest rest;
};

template <typename Reducer, int kTag, typename S, typename Rest>
BRAZE_INLINE States<Reducer, kTag, S, Rest> carrying(S state, Rest rest) {
  return {state, rest};
}

template <int kNumber, typename All>
BRAZE_INLINE auto& stateAt(All& states) {
  if constexpr (kNumber == 0) {
    return states.state;
  } else {
    return stateAt<kNumber - 1>(states.rest);
  }
}

// Calls function(reducer, Operand<its tag>, a state of each list) for every reduction.
template <typename Function, typename... Others>
BRAZE_INLINE NoStates mapStates(Function /*function*/, NoStates /*states*/, Others... /*others*/) {
  return {};
}
template <typename Function, typename Reducer, int kTag, typename S, typename Rest, typename... Others>
BRAZE_INLINE auto mapStates(Function function, States<Reducer, kTag, S, Rest> states, Others... others) {
  return carrying<Reducer, kTag>(function(Reducer{}, Operand<kTag>{}, states.state, others.state...),
                                 mapStates(function, states.rest, others.rest...));
}

template <typename All, typename T>
BRAZE_INLINE All rescaled(All states, T factor) {
  return mapStates(
      [=](auto /*reducer*/, auto weighted, auto state) BRAZE_INLINE_LAMBDA {
        if constexpr (weighted.kNumber) state.a *= factor;
        return state;
      },
      states);
}

template <typename All>
BRAZE_INLINE All merged(All earlier, All later) {
  return mapStates([](auto reducer, auto /*weighted*/, auto a, auto b)
                       BRAZE_INLINE_LAMBDA { return decltype(reducer)::of(a, b); },
                   earlier, later);
}

template <typename T, typename All>
struct Carried {
  T maximum;
  All states;
};

}  // namespace braze::math
