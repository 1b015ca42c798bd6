// The matmul for every GPU and type: a block takes one tile, and keeps a few steps of K in shared memory. An aligned
// operand gets there by cp.async. Any other goes through registers, so it may start anywhere and may be computed on the
// way.
#pragma once

#include "braze/codegen/kernels/tiled_fragments.h"

namespace braze::math {

bits16 elementOfSize(Operand<2>);
float elementOfSize(Operand<4>);
double elementOfSize(Operand<8>);

// Brings the operands of one side into shared memory. `Load` calls the generated function.
template <typename T, bool kAlongK, bool kCopied, int kLanes, int kOperands, int kFree, int kDepth, typename Load>
class TileLoader {
  static constexpr int kThreads = 256;

 public:
  using Tile = SharedTile<T, kAlongK, kFree, kDepth>;
  static constexpr int kStageSize = kOperands * Tile::kSize;

  BRAZE_INLINE TileLoader(T* shared, int first, int end, int k_end, Load load)
      : shared_(shared), first_(first), end_(end), k_end_(k_end), load_(load) {}

  BRAZE_INLINE Tile tileOf(int stage, int operand) const {
    return {shared_ + stage * kStageSize + operand * Tile::kSize};
  }

  // Starts the loads for the step at `k`, and returns what finishes them.
  BRAZE_INLINE auto start(int stage, int k) const { return startEach(stage, k, upTo<kOperands * kRounds>()); }

 private:
  static constexpr int kVectorsPerLine = Tile::kLineLength / kLanes;
  static constexpr int kVectors = Tile::kLines * kVectorsPerLine;
  static constexpr int kRounds = (kVectors + kThreads - 1) / kThreads;

  template <int kOperand>
  BRAZE_INLINE auto startVector(int stage, int k, int round) const {
    // Where there are more threads than vectors, several write the same.
    const uint32 number = (round * kThreads + threadNumber()) % kVectors;
    const int line = number / kVectorsPerLine;
    const int along = number % kVectorsPerLine * kLanes;
    T* to = tileOf(stage, kOperand).start + line * Tile::kPitch + along;
    const int position = first_ + (kAlongK ? line : along);
    k += kAlongK ? along : line;
    // Past the end a position repeats the last one, which only makes sums that are never stored. K gives 0 there.
    const auto loaded = load_(Operand<kOperand>{}, uint32(smaller(position, end_ - 1)) / (kAlongK ? 1 : kLanes),
                              uint32(smaller(k, k_end_ - 1)) / (kAlongK ? kLanes : 1));
    if constexpr (kCopied) {
      const int remaining = kAlongK ? k_end_ - k : end_ - position;
      copyAsync(to, loaded, k < k_end_ && remaining > 0 ? smaller(remaining, kLanes) * sizeof(T) : 0);
      return [] {};
    } else {
      return [=, inside = k < k_end_] {
        store<kAligned>(to, 0, loaded(), inside);
        store<kAligned>(to, 0, Vec<T, kLanes>{}, !inside);
      };
    }
  }

  template <int... kEach>
  BRAZE_INLINE auto startEach(int stage, int k, Sequence<kEach...> /*vectors*/) const {
    return [](auto... finishers) {
      return [=] { (finishers(), ...); };
    }(startVector<kEach / kRounds>(stage, k, kEach % kRounds)...);
  }

  T* shared_;
  int first_;
  int end_;
  int k_end_;
  Load load_;
};

// A kernel with reductions also passes what it knows of each of a thread's rows.
template <typename Kernel, typename Sums, int... kProduct, typename... Rows>
BRAZE_INLINE void finishTile(const typename Kernel::Arguments& args, Context& context, const Sums& sums, int batch,
                             int row, int column, Sequence<kProduct...> /*products*/, const Rows&... rows) {
  constexpr int kAcross = sizeof(sums[0][0]) / sizeof(sums[0][0][0]);
  const int lane = threadNumber() % 32;
  const int last_row = int(args.rows) - 1;
  const int last_pair = (int(args.columns) - 1) / 2;
  BRAZE_UNROLL
  for (int i = 0; i < int(2 * sizeof(sums[0]) / sizeof(sums[0][0])); ++i) {
    const auto prepare = [&](int j) {
      const int own_row = row + 8 * i + lane / 4;
      const int pair = uint32(column) / 2 + 4 * j + lane % 4;
      return Kernel::prepare(args, context, batch, smaller(own_row, last_row), smaller(pair, last_pair),
                             own_row <= last_row && pair <= last_pair);
    };
    // A row's loads all come before its stores.
    const auto prepared = [&]<int... kEach>(Sequence<kEach...>) {
      return List<decltype(prepare(0)), kAcross>{{prepare(kEach)...}};
    }
    (upTo<kAcross>());
    BRAZE_UNROLL
    for (int j = 0; j < kAcross; ++j) {
      prepared.items[j](
          map([&](int half) { return sums[kProduct][i / 2][j][i % 2 * 2 + half]; }, laneNumbers<int, 2>())...,
          rows[i]...);
    }
  }
}

template <typename Kernel>
BRAZE_INLINE void tiledMatmul(const typename Kernel::Arguments& args, Context& context, int64 block) {
  using T = decltype(elementOfSize(Operand<Kernel::kElementBytes>{}));
  using Sum = decltype(T{} * 1.0F);
  constexpr int kStages = Kernel::kStages;
  constexpr int kProducts = Kernel::kRowOperands * Kernel::kColumnOperands;
  constexpr int kWarpRows = Kernel::kTileRows / (8 / Kernel::kWarpsAcross);
  constexpr int kWarpColumns = Kernel::kTileColumns / Kernel::kWarpsAcross;

  // Blocks walk bands of 8 tiles, column by column, to stay in the L2 cache.
  const uint32 row_tiles = (uint32(args.rows) - 1) / Kernel::kTileRows + 1;
  const uint32 column_tiles = (uint32(args.columns) - 1) / Kernel::kTileColumns + 1;
  const uint32 batch = uint32(block) / (row_tiles * column_tiles);
  uint32 index = uint32(block) - batch * row_tiles * column_tiles;
  const uint32 band = index / (8 * column_tiles) * 8;
  const uint32 height = smaller(8U, row_tiles - band);
  index -= band * column_tiles;
  const int row = (band + index % height) * Kernel::kTileRows;
  const int column = index / height * Kernel::kTileColumns;
  const auto [first_step, steps] =
      shareOf((uint32(args.k) - 1) / Kernel::kTileK + 1, batch % uint32(args.parts), args.parts);

  const auto loadRow = [&](auto operand, int position, int k) {
    return Kernel::loadRow(operand, args, context, batch, position, k);
  };
  const auto loadColumn = [&](auto operand, int position, int k) {
    return Kernel::loadColumn(operand, args, context, batch, position, k);
  };
  T* shared = reinterpret_cast<T*>(context.shared);
  const TileLoader<T, Kernel::kRowsAlongK, Kernel::kRowsCopied, Kernel::kRowLanes, Kernel::kRowOperands,
                   Kernel::kTileRows, Kernel::kTileK, decltype(loadRow)>
      rows(shared, row, args.rows, args.k, loadRow);
  const TileLoader<T, Kernel::kColumnsAlongK, Kernel::kColumnsCopied, Kernel::kColumnLanes, Kernel::kColumnOperands,
                   Kernel::kTileColumns, Kernel::kTileK, decltype(loadColumn)>
      columns(shared + kStages * rows.kStageSize, column, args.columns, args.k, loadColumn);

  const int warp_row = threadNumber() / 32 / Kernel::kWarpsAcross * kWarpRows;
  const int warp_column = threadNumber() / 32 % Kernel::kWarpsAcross * kWarpColumns;
  Sum sums[kProducts][kWarpRows / 16][kWarpColumns / 8][4] = {};
  const auto multiply = [&](int step) {
    BRAZE_UNROLL
    for (int product = 0; product < kProducts; ++product) {
      multiplyTiles<Kernel, Kernel::kTileK>(sums[product], rows.tileOf(step % kStages, product % Kernel::kRowOperands),
                                            warp_row, columns.tileOf(step % kStages, product % Kernel::kColumnOperands),
                                            warp_column);
    }
  };

  awaitPreviousKernel();
  // The loads run kStages - 1 steps ahead of the products.
  BRAZE_ROLLED
  for (int step = 1 - kStages; step < steps; ++step) {
    const int ahead = step + kStages - 1;
    awaitCopies<kStages - 2>();
    syncBlock();
    const int k = ahead < steps ? (first_step + ahead) * Kernel::kTileK : int(args.k);
    const auto finishRows = rows.start(ahead % kStages, k);
    const auto finishColumns = columns.start(ahead % kStages, k);
    commitCopies();
    if (step >= 0) multiply(step);
    finishRows();
    finishColumns();
  }
  finishTile<Kernel>(args, context, sums, batch, row + warp_row, column + warp_column, upTo<kProducts>());
}

}  // namespace braze::math
