// What a warp does with its 16 rows of each chunk of an inner product, in the layout that mma.sync and wgmma share: a
// thread has two rows, and of each 8 columns two neighbours.
#pragma once

#include "braze/codegen/kernels/cuda.h"
#include "braze/codegen/kernels/streaming_states.h"

namespace braze::math {

template <typename Kernel>
class WarpFold {
  static constexpr int kPairs = Kernel::kChunk / 4;
  using All = decltype(Kernel::start());

 public:
  using Products = float[Kernel::kInner * Kernel::kChunk / 2];
  using Row = Carried<float, All>;

  // Of the blocks that compute the same rows, one `writes`.
  BRAZE_INLINE WarpFold(const typename Kernel::Arguments& args, Context& context, int batch, int first_row, bool writes)
      : args_(args), context_(context), batch_(batch), row_(first_row + threadNumber() % 32 / 4), writes_(writes) {
    rows[0] = rows[1] = {-infinity(), Kernel::start()};
  }

  // Folds a chunk into the rows' states, and leaves the weights in the place of the first product. The loads that this
  // needs start before `await`, which is to finish the products.
  template <typename Await>
  BRAZE_INLINE void add(const Span& span, int chunk, Products& products, Await await) {
    All fresh[2] = {Kernel::start(), Kernel::start()};
    bool edge = Kernel::kHasEdges && !span.isInside(chunk);
    if constexpr (Kernel::kLimitsProducts) {
      await();
      edge |= !(largestMagnitudeOf(products) <= args_.product_limit);
    }
    const auto inEither = [&](auto function) {
      if constexpr (Kernel::kHasEdges) {
        if (edge) return function(Operand<1>{});
      }
      function(Operand<0>{});
    };
    inEither([&](auto form) {
      const auto prepared = prepare(form, chunk, upTo<kPairs>());
      if constexpr (!Kernel::kLimitsProducts) await();
      score(prepared, fresh, products, upTo<Kernel::kInner>());
    });
    if constexpr (Kernel::kSoftmax) {
      exponentiate(products);
      inEither([&](auto form) {
        forEachPair(products, [&](int pair) {
          return Kernel::weigh(form, args_, context_, batch_, rowOf(pair % 2), vectorOf(chunk, pair), fresh[pair % 2],
                               pairOf(products, pair));
        });
      });
    }
    BRAZE_UNROLL
    for (int half = 0; half < 2; ++half) rows[half].states = merged(rows[half].states, fresh[half]);
  }

  // Brings the outer product's sums to the maximum of the last chunk.
  template <int kCount>
  BRAZE_INLINE void rescale(float (&sums)[kCount]) const {
    if constexpr (Kernel::kSoftmax) {
      BRAZE_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] *= factors_[i / 2 % 2];
    }
  }

  // Four threads share a row, and after this each has its whole states.
  BRAZE_INLINE void gather() {
    BRAZE_UNROLL
    for (Row& row : rows) {
      row.states = mapStates(
          [](auto reducer, auto /*weighted*/, auto state) { return mergeInWarp<decltype(reducer), 1, 4>(state); },
          row.states);
    }
  }

  // Returns the factor for sums that were made against the row's maximum so far.
  BRAZE_INLINE float raiseMaximum(Row& row, float maximum) const {
    const float factor = approximateExp2((SumExp::finite(row.maximum) - SumExp::finite(maximum)) * args_.scale);
    row = {maximum, rescaled(row.states, factor)};
    return factor;
  }

  BRAZE_INLINE void writeRows() const {
    BRAZE_UNROLL
    for (int half = 0; half < 2; ++half)
      Kernel::conclude(args_, context_, batch_, rowOf(half), writesRow(half) && threadNumber() % 4 == 0, rows[half]);
  }

  Row rows[2];

 private:
  // Past the end a row stands in for the last one, so that its loads need no mask.
  BRAZE_INLINE int rowOf(int half) const { return smaller(row_ + 8 * half, int(args_.rows) - 1); }
  BRAZE_INLINE bool writesRow(int half) const { return writes_ && row_ + 8 * half < int(args_.rows); }
  static BRAZE_INLINE int vectorOf(int chunk, int pair) {
    return chunk * (Kernel::kChunk / 2) + int(threadNumber() % 4) + pair / 2 * 4;
  }
  static BRAZE_INLINE Vec<float, 2> pairOf(const Products& products, int pair) {
    return {{products[2 * pair], products[2 * pair + 1]}};
  }

  static BRAZE_INLINE float largestMagnitudeOf(const Products& products) {
    float largest[4] = {};
    BRAZE_UNROLL
    for (int i = 0; i < Kernel::kInner * 2 * kPairs; ++i) largest[i % 4] = greater(largest[i % 4], fabs(products[i]));
    return greater(greater(largest[0], largest[1]), greater(largest[2], largest[3]));
  }

  template <typename Function>
  static BRAZE_INLINE void forEachPair(Products& products, Function function) {
    BRAZE_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const Vec<float, 2> result = function(pair);
      // Writing nothing leaves the registers to the tensor cores.
      if constexpr (Kernel::kSoftmax || Kernel::kOuter)
        products[2 * pair] = result[0], products[2 * pair + 1] = result[1];
    }
  }

  template <typename Form, int... kPair>
  BRAZE_INLINE auto prepare(Form form, int chunk, Sequence<kPair...> /*pairs*/) const {
    const auto one = [&](int pair) {
      return Kernel::score(form, args_, context_, batch_, rowOf(pair % 2), vectorOf(chunk, pair), writesRow(pair % 2));
    };
    return List<decltype(one(0)), kPairs>{{one(kPair)...}};
  }

  template <typename Prepared, int... kProduct>
  static BRAZE_INLINE void score(const Prepared& prepared, All (&fresh)[2], Products& products,
                                 Sequence<kProduct...> /*products*/) {
    forEachPair(products, [&](int pair) {
      return prepared.items[pair](fresh[pair % 2], pairOf(products, kProduct * kPairs + pair)...);
    });
  }

  BRAZE_INLINE void exponentiate(Products& logits) {
    float largest[4] = {logits[0], logits[1], logits[2], logits[3]};
    BRAZE_UNROLL
    for (int i = 4; i < 2 * kPairs; ++i) largest[i % 4] = greater(largest[i % 4], logits[i]);
    float shifts[2];
    BRAZE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float own = greater(greater(largest[2 * half], largest[2 * half + 1]), rows[half].maximum);
      factors_[half] = raiseMaximum(rows[half], mergeInWarp<Max, 1, 4>(stateOf(own)).a);
      shifts[half] = SumExp::finite(rows[half].maximum);
    }
    // One FMA both shifts and scales, but the rounding of a huge scaled shift would swamp the logits' differences.
    const float scale = args_.scale;
    if (!(greater(fabs(shifts[0]), fabs(shifts[1])) * scale < 0x1p10F)) {
      BRAZE_UNROLL
      for (int i = 0; i < 2 * kPairs; ++i) logits[i] -= shifts[i / 2 % 2];
      shifts[0] = shifts[1] = 0;
    }
    BRAZE_UNROLL
    for (int i = 0; i < 2 * kPairs; ++i) logits[i] = approximateExp2(fma(logits[i], scale, -shifts[i / 2 % 2] * scale));
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  int batch_;
  int row_;
  bool writes_;
  float factors_[2];
};

}  // namespace braze::math
