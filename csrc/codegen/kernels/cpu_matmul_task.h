// One tile of a matmul's output, and the generated functions that give its operands and take its sums.
#pragma once

#include "braze/codegen/kernels/cpu_lookahead.h"
#include "braze/codegen/kernels/cpu_packing.h"

namespace braze::math {

template <typename Kernel>
struct MatmulTask {
  using Arguments = typename Kernel::Arguments;
  static constexpr int kLanes = Kernel::kLanes;
  static constexpr int kProducts = Kernel::kRowOperands * Kernel::kColumnOperands;
  using Loaded = decltype(Kernel::loadRow(Operand<0>{}, *static_cast<Arguments*>(nullptr),
                                          *static_cast<Context*>(nullptr), 0, 0, 0));
  using V = decltype(widened(Loaded{}));
  using T = LaneOf<V>;

  // The parts of K count as batches.
  BRAZE_INLINE MatmulTask(const Arguments& args, Context& context, int64 block) : args(args), context(context) {
    batch = block / (args.row_tiles * args.column_tiles);
    first_row = block % args.row_tiles * args.tile_rows;
    first_column = block / args.row_tiles % args.column_tiles * args.tile_columns;
    first_k = batch % args.parts * args.part_k;
    rows = smaller(args.tile_rows, args.rows - first_row);
    columns = smaller(args.tile_columns, args.columns - first_column);
    end_k = smaller(first_k + args.part_k, args.k);
  }

  // Loops work on copies of what they need, which no store can change.
  template <typename Word, typename Which>
  BRAZE_INLINE auto rowWords(Which operand) const {
    return wordsOf<Word, kLanes, Kernel::kRowsAlongK>(
        args.rows, args.k,
        [operand, args = args, &context = context, batch = batch](int64 row, int64 k)
            BRAZE_INLINE_LAMBDA { return Kernel::loadRow(operand, args, context, batch, row, k); });
  }
  template <typename Word, typename Which>
  BRAZE_INLINE auto columnWords(Which operand) const {
    return wordsOf<Word, kLanes, Kernel::kColumnsAlongK>(
        args.columns, args.k,
        [operand, args = args, &context = context, batch = batch](int64 column, int64 k)
            BRAZE_INLINE_LAMBDA { return Kernel::loadColumn(operand, args, context, batch, column, k); });
  }

  // The memory behind some of the tile's rows, or all its columns, for the block of K that starts at `k`.
  template <typename Which>
  BRAZE_INLINE Region rowRegion(Which operand, int64 row, int64 count, int64 k) const {
    return operandRegion<Kernel::kRowsAlongK>(
        first_row + row, smaller(count, rows - row), k, depthAt(k),
        [&](int64 position, int64 at) { return Kernel::addressOfRow(operand, args, batch, position, at); });
  }
  template <typename Which>
  BRAZE_INLINE Region columnRegion(Which operand, int64 k) const {
    return operandRegion<Kernel::kColumnsAlongK>(first_column, columns, k, depthAt(k), [&](int64 position, int64 at) {
      return Kernel::addressOfColumn(operand, args, batch, position, at);
    });
  }
  BRAZE_INLINE Region outputRegion(int64 row, int64 count) const {
    return regionOf(Kernel::addressOfOutput(args, batch, first_row + row, first_column),
                    Kernel::addressOfOutput(args, batch, first_row + row + 1, first_column), count, columns);
  }

  BRAZE_INLINE int64 depthAt(int64 k) const { return smaller(args.tile_k, end_k - k); }

  // Scratch memory, whose parts lower/matmul/cpu.cpp lays out.
  template <typename Element>
  BRAZE_INLINE Element* scratch(int64 offset) const {
    return reinterpret_cast<Element*>(context.shared) + offset;
  }
  BRAZE_INLINE T* sumsOf(int product) const { return scratch<T>(product * args.sums_size); }

  // Runs the epilogue for `count` of the tile's rows from `row` on, whose sums start at `offset`.
  BRAZE_INLINE void finish(int64 row, int64 count, int64 offset) const {
    finish(row, count, offset, upTo<kProducts>());
  }

  const Arguments& args;
  Context& context;
  int64 batch;
  int64 first_row;
  int64 first_column;
  int64 first_k;
  int64 rows;
  int64 columns;
  int64 end_k;

 private:
  template <int... kEach>
  BRAZE_INLINE void finish(int64 row, int64 count, int64 offset, Sequence<kEach...> /*products*/) const {
    using Index = typename Kernel::Index;
    const MatmulTask task = *this;
    const Arguments copy = args;
    const T* const sums[] = {sumsOf(kEach)...};
    const Index first = first_column / kLanes;
    for (const int64 end = row + count; row < end; ++row, offset += copy.sums_pitch) {
      for (int64 vector = 0; vector * kLanes < task.columns; ++vector) {
        Kernel::finish(copy, task.context, task.batch, task.first_row + row, first + Index(vector),
                       loadWhole<kLanes>(sums[kEach] + offset + vector * kLanes)...);
      }
    }
  }
};

}  // namespace braze::math
