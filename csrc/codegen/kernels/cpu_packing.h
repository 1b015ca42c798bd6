// Copies a block of a matmul's operand into the order in which a register tile reads it. The operand comes from a
// function, so whatever is computed before the matmul is fused into this copy.
#pragma once

#include "braze/codegen/kernels/cpu.h"

namespace braze::math {

// An operand's vectors hold floats, or the bits of bfloat16 values.
template <Vector V>
BRAZE_INLINE auto widened(V values) {
  if constexpr (__is_same(LaneOf<V>, bits16)) {
    return fromBFloat16(values);
  } else {
    return values;
  }
}

// Calls store(line, vector, values) for `lines` lines of `vectors` vectors each, from load(line, vector). Transposed,
// store() gets the lines of the transpose, and whole squares are copied.
template <int kLanes, bool kTransposed, typename Load, typename Store>
BRAZE_INLINE void copyVectors(int64 lines, int64 vectors, Load load, Store store) {
  for (int64 line = 0; line < lines; line += kTransposed ? kLanes : 1) {
    for (int64 vector = 0; vector < vectors; ++vector) {
      if constexpr (kTransposed) {
        decltype(load(0, 0)) square[kLanes];
        BRAZE_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = load(line + i, vector);
        transpose(square);
        BRAZE_UNROLL
        for (int i = 0; i < kLanes; ++i) store(vector * kLanes + i, line / kLanes, square[i]);
      } else {
        store(line, vector, load(line, vector));
      }
    }
  }
}

// An operand of `positions` x `k` elements, as vectors of words. load(position, k) counts vectors along K if kAlongK,
// and otherwise along the positions; its lanes past the end are 0.
template <typename Word, int kLanes, bool kAlongK, typename Load>
struct OperandWords {
  static constexpr int kElementsOfWord = __is_same(Word, uint32) ? 2 : 1;

  // Packs `count` rows for `depth` elements of K, with `pitch` words from row to row.
  BRAZE_INLINE void packRows(Word* to, int64 pitch, int64 first, int64 count, int64 first_k, int64 depth) const {
    pack<true>(first, count, first_k, depth, [=](int64 row, int64 vector, auto words) BRAZE_INLINE_LAMBDA {
      storeWhole(to + row * pitch + vector * kLanes, words);
    });
  }

  // Packs panels of kPanel columns, `pitch` words apart. A panel has kPanel words for each word of K.
  template <int kPanel>
  BRAZE_INLINE void packPanels(Word* to, int64 pitch, int64 first, int64 count, int64 first_k, int64 depth) const {
    constexpr uint64 kVectors = kPanel / kLanes;
    pack<false>(first, (count + kPanel - 1) / kPanel * kPanel, first_k, depth,
                [=](int64 k, uint64 vector, auto words) BRAZE_INLINE_LAMBDA {
                  storeWhole(to + vector / kVectors * pitch + k * kPanel + vector % kVectors * kLanes, words);
                });
  }

  // Blocks start at whole vectors. Positions past the end repeat earlier ones, and K goes on with zeros.
  template <bool kKInnermost, typename Store>
  BRAZE_INLINE void pack(int64 first, int64 count, int64 first_k, int64 depth, Store store) const {
    const int64 words = (depth + kElementsOfWord - 1) / kElementsOfWord;
    if constexpr (kAlongK) {
      copyVectors<kLanes, !kKInnermost>(
          count, (words + kLanes - 1) / kLanes,
          [&](int64 line, int64 vector) BRAZE_INLINE_LAMBDA {
            return wordsAt(smaller(first + line, positions - 1), first_k / kLanes + vector * kElementsOfWord);
          },
          store);
    } else {
      copyVectors<kLanes, kKInnermost>(
          words, (count + kLanes - 1) / kLanes,
          [&](int64 line, int64 vector) BRAZE_INLINE_LAMBDA {
            return wordsAt(smaller(first / kLanes + vector, (positions - 1) / kLanes),
                           first_k + line * kElementsOfWord);
          },
          store);
    }
  }

  BRAZE_INLINE auto elementsAt(int64 position, int64 at) const {
    return (kAlongK ? at * kLanes : at) < k ? load(position, at) : decltype(load(0, 0)){};
  }

  BRAZE_INLINE Vec<Word, kLanes> wordsAt(int64 position, int64 at) const {
    if constexpr (kElementsOfWord == 1) {
      return widened(elementsAt(position, at));
    } else if constexpr (kAlongK) {
      return Vec<Word, kLanes>(joined(elementsAt(position, at), elementsAt(position, at + 1)));
    } else {
      return convert<uint32>(elementsAt(position, at)) | convert<uint32>(elementsAt(position, at + 1)) << 16;
    }
  }

  Load load;
  int64 positions;
  int64 k;
};

template <typename Word, int kLanes, bool kAlongK, typename Load>
BRAZE_INLINE OperandWords<Word, kLanes, kAlongK, Load> wordsOf(int64 positions, int64 k, Load load) {
  return {load, positions, k};
}

}  // namespace braze::math
