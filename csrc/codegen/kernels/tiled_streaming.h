// A chain of matmuls for every GPU and for float32. A block keeps 128 rows, 16 in each warp, and a chunk's weights pass
// through shared memory on their way to the outer product.
#pragma once

#include "braze/codegen/kernels/cuda_streaming.h"
#include "braze/codegen/kernels/tiled_matmul.h"

namespace braze::math {

template <typename Kernel>
class TiledStream {
  using T = decltype(elementOfSize(Operand<Kernel::kElementBytes>{}));
  using Fold = WarpFold<Kernel>;
  static constexpr int kRows = 128;
  static constexpr int kChunk = Kernel::kChunk;
  static constexpr int kDepth = Kernel::kDepth;
  using Sums = float[1][1][Kernel::kTileColumns / 8][4];

 public:
  BRAZE_INLINE TiledStream(const typename Kernel::Arguments& args, Context& context, uint32 block)
      : args_(args),
        context_(context),
        shared_(reinterpret_cast<T*>(context.shared)),
        warp_row_(threadNumber() / 32 * 16) {
    const uint32 row_tiles = (uint32(args.rows) - 1) / kRows + 1;
    const uint32 column_tiles = (uint32(args.columns) - 1) / Kernel::kTileColumns + 1;
    batch_ = block / column_tiles / row_tiles;
    // Under a causal mask the last rows take longest.
    row_ = (row_tiles - 1 - block / column_tiles % row_tiles) * kRows;
    column_ = block % column_tiles * Kernel::kTileColumns;
  }

  BRAZE_INLINE void run() {
    const Span span = spanOf<Kernel>(args_, batch_, row_, kRows);
    Fold fold(args_, context_, batch_, row_ + warp_row_, column_ == 0);
    Sums sums = {};
    awaitPreviousKernel();
    if (span.first < span.end) loadStep(span.first, 0);
    BRAZE_ROLLED
    for (int chunk = span.first; chunk < span.end; ++chunk) {
      float products[Kernel::kInner][1][kChunk / 8][4] = {};
      multiplyInner(products, chunk, span.end);
      auto& folded = reinterpret_cast<typename Fold::Products&>(products);
      fold.add(span, chunk, folded, [] {});
      if constexpr (Kernel::kOuter) {
        fold.rescale(reinterpret_cast<float(&)[Kernel::kTileColumns / 2]>(sums));
        multiplyOuter(sums, folded);
      }
    }
    fold.gather();
    fold.writeRows();
    if constexpr (Kernel::kOuter)
      finishTile<Kernel>(args_, context_, sums, batch_, row_ + warp_row_, column_, upTo<1>(), fold.rows);
  }

 private:
  // Shared memory: two stages of rows, two of keys, the values, and the weights.
  BRAZE_INLINE auto rows() const {
    const auto load = [this](auto operand, int row, int k) {
      return Kernel::loadRow(operand, args_, context_, batch_, row, k);
    };
    return TileLoader<T, Kernel::kRowsAlongK, Kernel::kRowsCopied, Kernel::kRowLanes, 1, kRows, kDepth, decltype(load)>(
        shared_, row_, args_.rows, args_.depth, load);
  }
  BRAZE_INLINE auto keys(int chunk) const {
    const auto load = [this](auto operand, int at, int k) {
      return Kernel::loadKey(operand, args_, context_, batch_, at, k);
    };
    return TileLoader<T, Kernel::kKeysAlongK, Kernel::kKeysCopied, Kernel::kKeyLanes, Kernel::kInner, kChunk, kDepth,
                      decltype(load)>(rows().tileOf(2, 0).start, chunk * kChunk, args_.k, args_.depth, load);
  }
  BRAZE_INLINE auto values() const {
    const auto load = [this](auto operand, int at, int k) {
      return Kernel::loadColumn(operand, args_, context_, batch_, at, k);
    };
    return TileLoader<T, Kernel::kColumnsAlongK, Kernel::kColumnsCopied, Kernel::kColumnLanes, 1, Kernel::kTileColumns,
                      kChunk, decltype(load)>(keys(0).tileOf(2, 0).start, column_, args_.columns, args_.k, load);
  }

  BRAZE_INLINE void loadStep(int chunk, int k) {
    // Rows of one step are in both stages after two.
    if (steps_ < 2 || args_.depth > kDepth) rows().start(steps_ % 2, k)();
    keys(chunk).start(steps_ % 2, k)();
    ++steps_;
  }

  static BRAZE_INLINE void awaitLoads() {
    commitCopies();
    awaitCopies<0>();
    syncBlock();
  }

  template <int kCount, typename Part, typename Left, typename Right>
  BRAZE_INLINE void multiply(Part& sums, const Left& left, const Right& right) const {
    // Unrolled in full, FMAs take too long to compile.
    constexpr int kStep = sizeof(T) == 4 ? 8 : kCount;
    BRAZE_ROLLED
    for (int k = 0; k < kCount; k += kStep)
      multiplyTiles<Kernel, kStep>(sums, Left{left.at(0, k)}, warp_row_, Right{right.at(0, k)}, 0);
  }

  template <typename Products>
  BRAZE_INLINE void multiplyInner(Products& products, int chunk, int end) {
    BRAZE_ROLLED
    for (int k = 0; k < int(args_.depth); k += kDepth) {
      const int stage = (steps_ - 1) % 2;
      const bool last = k + kDepth >= int(args_.depth);
      awaitLoads();
      if (!last || chunk + 1 < end) loadStep(last ? chunk + 1 : chunk, last ? 0 : k + kDepth);
      if constexpr (Kernel::kOuter) {
        if (k == 0) values().start(0, chunk * kChunk)();
      }
      BRAZE_UNROLL
      for (int i = 0; i < Kernel::kInner; ++i)
        multiply<kDepth>(products[i], rows().tileOf(stage, 0), keys(0).tileOf(stage, i));
    }
  }

  BRAZE_INLINE void multiplyOuter(Sums& sums, const typename Fold::Products& weights) const {
    const SharedTile<T, true, kRows, kChunk> tile{values().tileOf(1, 0).start};
    const int lane = threadNumber() % 32;
    BRAZE_UNROLL
    for (int pair = 0; pair < kChunk / 4; ++pair) {
      T* place = tile.at(warp_row_ + lane / 4 + pair % 2 * 8, pair / 2 * 8 + lane % 4 * 2);
      const Vec<float, 2> both{{weights[2 * pair], weights[2 * pair + 1]}};
      if constexpr (sizeof(T) == 4) {
        store<kAligned>(place, 0, both, true);
      } else {
        store<kAligned>(place, 0, Kernel::kHalf ? toHalf(both) : toBFloat16(both), true);
      }
    }
    awaitLoads();
    multiply<kChunk>(sums[0], tile, values().tileOf(0, 0));
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  T* shared_;
  int warp_row_;
  int batch_;
  int row_;
  int column_;
  uint32 steps_ = 0;
};

template <typename Kernel>
BRAZE_INLINE void tiledStreaming(const typename Kernel::Arguments& args, Context& context, int64 block) {
  TiledStream<Kernel>(args, context, uint32(block)).run();
}

}  // namespace braze::math
