// A chain of matmuls on the CPU. A task keeps a tile of rows and packs one chunk of keys and values at a time. Strips
// of rows pass by them, so that a strip's products stay in the first-level cache until they are folded.
#pragma once

#include "braze/codegen/kernels/cpu_packing.h"
#include "braze/codegen/kernels/cpu_register_tile.h"
#include "braze/codegen/kernels/streaming_states.h"

namespace braze::math {

template <typename Kernel>
class CpuStream {
  using Arguments = typename Kernel::Arguments;
  using Index = typename Kernel::Index;
  static constexpr int kLanes = Kernel::kLanes;
  static constexpr int kChunk = Kernel::kChunk;
  using Loaded = decltype(Kernel::loadRow(Operand<0>{}, *static_cast<Arguments*>(nullptr),
                                          *static_cast<Context*>(nullptr), 0, 0, 0));
  using V = decltype(widened(Loaded{}));
  using T = LaneOf<V>;
  using InnerTile = decltype(chooseTile<LaneOf<Loaded>, kLanes, Kernel::kRegisterRows, Kernel::kKeyVectors>());
  using OuterTile = decltype(chooseTile<LaneOf<Loaded>, kLanes, Kernel::kRegisterRows, Kernel::kValueVectors>());
  using Word = typename InnerTile::Word;
  using All = decltype(Kernel::start());
  using Row = Carried<T, All>;
  static constexpr int kStrip = InnerTile::kRows;
  static constexpr int kElementsOfWord = __is_same(Word, uint32) ? 2 : 1;
  // The extra vector keeps rows out of each other's cache sets.
  static constexpr int kProductPitch = Kernel::kInner * kChunk + kLanes;

 public:
  BRAZE_INLINE CpuStream(const Arguments& args, Context& context, int64 block)
      : args_(args),
        context_(context),
        batch_(block / args.column_tiles / args.row_tiles),
        first_row_(block / args.column_tiles % args.row_tiles * args.tile_rows),
        first_column_(block % args.column_tiles * args.tile_columns),
        rows_(smaller(args.tile_rows, args.rows - first_row_)),
        columns_(smaller(args.tile_columns, args.columns - first_column_)) {}

  BRAZE_INLINE void run() {
    for (int64 row = 0; row < rows_; ++row) carried()[row] = {-T(infinity()), Kernel::start()};
    if constexpr (Kernel::kOuter) __builtin_memset(sumsOf(0), 0, (rows_ + kStrip) * args_.sums_pitch * sizeof(T));
    wordsOf<Word, kLanes, Kernel::kRowsAlongK>(args_.rows, args_.depth,
                                               [this](int64 row, int64 k) BRAZE_INLINE_LAMBDA {
                                                 return Kernel::loadRow(Operand<0>{}, args_, context_, batch_, row, k);
                                               })
        .packRows(scratch<Word>(args_.rows_offset), rowPitch(), first_row_, roundedUp(rows_, kStrip), 0,
                  depthWords() * kElementsOfWord);
    const Span span = spanOf<Kernel>(args_, batch_, first_row_, rows_);
    InnerTile::acquire();
    for (int chunk = span.first; chunk < span.end; ++chunk) takeChunk(chunk);
    InnerTile::release();
    for (int64 row = 0; row < rows_; ++row) finish(row);
  }

 private:
  static BRAZE_INLINE int64 roundedUp(int64 value, int64 multiple) {
    return (value + multiple - 1) / multiple * multiple;
  }

  // Scratch memory, whose parts lower/streaming/cpu.cpp lays out.
  template <typename Element>
  BRAZE_INLINE Element* scratch(int64 offset) const {
    return reinterpret_cast<Element*>(context_.shared + offset);
  }
  BRAZE_INLINE T* productsOf(int64 row) const { return scratch<T>(0) + row * kProductPitch; }
  BRAZE_INLINE T* sumsOf(int64 row) const { return scratch<T>(args_.sums_offset) + row * args_.sums_pitch; }
  BRAZE_INLINE Row* carried() const { return scratch<Row>(args_.carried_offset); }
  BRAZE_INLINE int64 depthWords() const {
    return roundedUp((args_.depth + kElementsOfWord - 1) / kElementsOfWord, InnerTile::kDepthMultiple);
  }
  BRAZE_INLINE int64 rowPitch() const { return roundedUp(depthWords(), kLanes) + kLanes; }
  BRAZE_INLINE int64 keyPanelSize() const { return roundedUp(depthWords(), kLanes) * InnerTile::kPanel; }
  BRAZE_INLINE Word* keysOf(int64 position) const {
    return scratch<Word>(args_.keys_offset) + position / InnerTile::kPanel * keyPanelSize();
  }
  static constexpr int kValuePanelSize = kChunk / kElementsOfWord * OuterTile::kPanel;

  __attribute__((noinline)) void pack(int64 first, int64 count) const {
    forEach(upTo<Kernel::kInner>(), [&](auto operand) BRAZE_INLINE_LAMBDA {
      wordsOf<Word, kLanes, Kernel::kKeysAlongK>(
          args_.k, args_.depth,
          [&](int64 position, int64 k)
              BRAZE_INLINE_LAMBDA { return Kernel::loadKey(operand, args_, context_, batch_, position, k); })
          .template packPanels<InnerTile::kPanel>(keysOf(operand.kNumber * kChunk), keyPanelSize(), first, count, 0,
                                                  depthWords() * kElementsOfWord);
    });
    if constexpr (Kernel::kOuter) {
      wordsOf<Word, kLanes, Kernel::kColumnsAlongK>(
          args_.columns, args_.k,
          [&](int64 column, int64 k)
              BRAZE_INLINE_LAMBDA { return Kernel::loadColumn(Operand<0>{}, args_, context_, batch_, column, k); })
          .template packPanels<OuterTile::kPanel>(scratch<Word>(args_.values_offset), kValuePanelSize, first_column_,
                                                  columns_, first, count);
    }
  }

  // The memory behind the keys and values of the chunk that starts at `first`.
  BRAZE_INLINE auto regionsOf(int64 first) const {
    const int64 count = smaller<int64>(kChunk, args_.k - first);
    List<Region, Kernel::kInner + Kernel::kOuter> regions;
    forEach(upTo<Kernel::kInner>(), [&](auto operand) BRAZE_INLINE_LAMBDA {
      regions.items[operand.kNumber] = operandRegion<Kernel::kKeysAlongK>(
          first, count, 0, args_.depth,
          [&](int64 key, int64 k) { return Kernel::addressOfKey(operand, args_, batch_, key, k); });
    });
    if constexpr (Kernel::kOuter) {
      regions.items[Kernel::kInner] = operandRegion<Kernel::kColumnsAlongK>(
          first_column_, columns_, first, count,
          [&](int64 column, int64 k) { return Kernel::addressOfColumn(Operand<0>{}, args_, batch_, column, k); });
    }
    return regions;
  }

  template <typename Tile>
  static BRAZE_INLINE auto stripAt(const Word* first, int64 pitch) {
    List<const Word*, Tile::kRows> rows;
    for (int i = 0; i < Tile::kRows; ++i) rows.items[i] = first + i * pitch;
    return rows;
  }

  BRAZE_INLINE void takeChunk(int chunk) {
    const int64 first = int64(chunk) * kChunk;
    const int64 count = roundedUp(smaller<int64>(kChunk, args_.k - first), larger(InnerTile::kPanel, 32));
    pack(first, count);
    auto later = regionsOf(first + kChunk);
    const int64 strips = (rows_ + kStrip - 1) / kStrip;
    for (int64 row = 0; row < rows_; row += kStrip) {
      const int64 height = smaller<int64>(kStrip, rows_ - row);
      const Span span = spanOf<Kernel>(args_, batch_, first_row_ + row, height);
      if (chunk < span.first || chunk >= span.end) continue;
      Lookahead ahead;
      for (Region& region : later.items) ahead.add(region.take(region.runs / (strips - row / kStrip)));
      ahead.spreadOver(count / InnerTile::kPanel * (depthWords() / InnerTile::kDepthOfStep) + 1);
      const auto rows = stripAt<InnerTile>(scratch<Word>(args_.rows_offset) + row * rowPitch(), rowPitch());
      for (int inner = 0; inner < Kernel::kInner; ++inner) {
        for (int64 at = inner * kChunk; at < inner * kChunk + count; at += InnerTile::kPanel)
          InnerTile::multiply(rows, keysOf(at), InnerTile::kPanel, depthWords(), productsOf(0) + at, kProductPitch,
                              true, ahead);
      }
      if constexpr (Kernel::kHasEdges) {
        if (!span.isInside(chunk)) foldStrip(Operand<1>{}, row, height, first / kLanes, count / kLanes);
      }
      if (!Kernel::kHasEdges || span.isInside(chunk))
        foldStrip(Operand<0>{}, row, height, first / kLanes, kChunk / kLanes);
      const auto weights = stripAt<OuterTile>(reinterpret_cast<const Word*>(productsOf(0)), kProductPitch);
      for (int64 panel = 0; Kernel::kOuter && panel * OuterTile::kPanel < columns_; ++panel) {
        OuterTile::multiply(weights, scratch<Word>(args_.values_offset) + panel * kValuePanelSize, OuterTile::kPanel,
                            count / kElementsOfWord, sumsOf(row) + panel * OuterTile::kPanel, args_.sums_pitch, false,
                            ahead);
      }
    }
  }

  // The weights take the place of the first product.
  static BRAZE_INLINE void storeWeights(T* products, Index vector, V weights) {
    if constexpr (Kernel::kOuter && kElementsOfWord == 2) {
      storeWhole(reinterpret_cast<bits16*>(products) + vector * kLanes, toBFloat16(weights));
    } else if constexpr (Kernel::kOuter) {
      storeWhole(products + vector * kLanes, weights);
    }
  }

  // Each step is taken for all rows before the next, so that their chains of dependent instructions overlap.
  template <typename Form>
  __attribute__((noinline)) void foldStrip(Form form, int64 first_row, int64 height, Index first, Index vectors) const {
    const Arguments args = args_;
    T maxima[kStrip];
    for (int64 i = 0; i < height; ++i) {
      Row& row = carried()[first_row + i];
      T* products = productsOf(i);
      All fresh = Kernel::start();
      V largest = splat<kLanes>(row.maximum);
      for (Index vector = 0; vector < vectors; ++vector) {
        const V score = [&]<int... kEach>(Sequence<kEach...>) BRAZE_INLINE_LAMBDA {
          return Kernel::score(form, args, context_, batch_, first_row_ + first_row + i, first + vector,
                               first_column_ == 0)(fresh,
                                                   loadWhole<kLanes>(products + kEach * kChunk + vector * kLanes)...);
        }
        (upTo<Kernel::kInner>());
        if constexpr (Kernel::kSoftmax) {
          largest = greater(score, largest);
          storeWhole(products + vector * kLanes, score);
        } else {
          storeWeights(products, vector, score);
        }
      }
      row.states = merged(row.states, fresh);
      maxima[i] = fold<Max>(stateOf(largest)).a;
    }
    if constexpr (Kernel::kSoftmax) {
      for (int64 i = 0; i < height; ++i) {
        Row& row = carried()[first_row + i];
        T* logits = productsOf(i);
        raiseMaximum(first_row + i, maxima[i]);
        const T shift = SumExp::finite(maxima[i]);
        All fresh = Kernel::start();
        for (Index vector = 0; vector < vectors; ++vector) {
          const V weights = weightExp((loadWhole<kLanes>(logits + vector * kLanes) - shift) * args.scale);
          storeWeights(
              logits, vector,
              Kernel::weigh(form, args, context_, batch_, first_row_ + first_row + i, first + vector, fresh, weights));
        }
        row.states = merged(row.states, fresh);
      }
    }
  }

  BRAZE_INLINE void raiseMaximum(int64 number, T maximum) const {
    Row& row = carried()[number];
    if (maximum == row.maximum) return;
    const V factor = weightExp(splat<kLanes>((SumExp::finite(row.maximum) - SumExp::finite(maximum)) * args_.scale));
    row = {maximum, rescaled(row.states, factor)};
    for (T* sums = sumsOf(number); Kernel::kOuter && sums < sumsOf(number) + columns_; sums += kLanes)
      storeWhole(sums, loadWhole<kLanes>(sums) * factor);
  }

  BRAZE_INLINE void finish(int64 row) const {
    const auto states = mapStates([](auto reducer, auto /*tag*/, auto state)
                                      BRAZE_INLINE_LAMBDA { return fold<decltype(reducer)>(state); },
                                  carried()[row].states);
    const Carried<T, decltype(states)> totals{carried()[row].maximum, states};
    Kernel::conclude(args_, context_, batch_, first_row_ + row, first_column_ == 0, totals);
    if constexpr (Kernel::kOuter) {
      for (Index vector = 0; vector * kLanes < columns_; ++vector) {
        Kernel::finish(args_, context_, batch_, first_row_ + row, first_column_ / kLanes + vector,
                       loadWhole<kLanes>(sumsOf(row) + vector * kLanes), totals);
      }
    }
  }

  const Arguments& args_;
  Context& context_;
  int64 batch_;
  int64 first_row_;
  int64 first_column_;
  int64 rows_;
  int64 columns_;
};

template <typename Kernel>
BRAZE_INLINE void cpuStreaming(const typename Kernel::Arguments& args, Context& context, int64 block) {
  CpuStream<Kernel>(args, context, block).run();
}

}  // namespace braze::math
