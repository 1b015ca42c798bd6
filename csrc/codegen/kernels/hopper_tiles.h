// Which tiles a block of the Hopper matmul takes, and where its operands lie in shared memory.
#pragma once

#include "braze/codegen/kernels/hopper_row_epilogue.h"

namespace braze::math {

template <typename Kernel>
class HopperTiles {
 public:
  static constexpr int kCluster = Kernel::kMulticast * Kernel::kSplitK;

  static constexpr int kClasses = Kernel::kRowClasses;

  struct Tile {
    int batch;
    int row;
    int column;
    // In steps of 64 values of K.
    int first_step;
    int steps;
    // Rows of a misaligned pitch that are 8 apart are misaligned alike. Each such class has tensor maps of its own,
    // which start `skew` values early, and `row` counts within it.
    int row_class;
    int skew;
  };

  BRAZE_INLINE HopperTiles(const typename Kernel::Arguments& args, int block)
      : args_(args),
        rank_(block % kCluster),
        first_(block / kCluster),
        row_tiles_(((int(args.rows) - 1) / (Kernel::kTileRows * Kernel::kMulticast * kClasses) + 1) * kClasses),
        column_tiles_((int(args.columns) - 1) / Kernel::kTileColumns + 1) {}

  BRAZE_INLINE int rank() const { return rank_; }

  // Calls visit(tile, Operand<its columns>) for each of this block's tiles. With kHalfTail, the tiles of a last wave
  // that would leave half the GPU idle are each shared by two blocks.
  template <typename Visit>
  BRAZE_INLINE void forEachTile(Visit visit) const {
    const int clusters = blockCount() / kCluster;
    const int count = int(args_.batches) * row_tiles_ * column_tiles_;
    const int whole = Kernel::kHalfTail ? count - count % clusters : count;
    // Counting in blocks saves the register that would hold the step.
    for (uint32 block = first_ * kCluster; block < uint32(whole) * kCluster; block += blockCount())
      visit(tileAt(block / kCluster), Operand<Kernel::kTileColumns>{});
    if constexpr (Kernel::kHalfTail) {
      if (whole + first_ / 2 >= count) return;
      Tile tile = tileAt(whole + first_ / 2);
      tile.column += first_ % 2 * Kernel::kTileColumns / 2;
      visit(tile, Operand<Kernel::kTileColumns / 2>{});
    }
  }

 private:
  // Walks bands of 2048 rows, column by column, to stay in the L2 cache. Blocks that share rows take them together.
  BRAZE_INLINE Tile tileAt(uint32 index) const {
    constexpr uint32 kBand = Kernel::kRowBlocks > 1 ? 1 : 2048 / (Kernel::kTileRows * Kernel::kMulticast);
    const uint32 line = index / uint32(column_tiles_);
    const uint32 batch = line / uint32(row_tiles_);
    const uint32 first = (line - batch * row_tiles_) / kBand * kBand;
    const uint32 height = smaller(kBand, row_tiles_ - first);
    index -= (batch * row_tiles_ + first) * column_tiles_;
    const uint32 row_tile = first + index % height;
    const int row_class = row_tile % kClasses;
    int skew = 0;
    if constexpr (kClasses > 1) skew = uint32(args_.first_skew + row_class * args_.skew_step) % 8;
    const int row =
        (row_tile / kClasses * Kernel::kMulticast + (Kernel::kMulticast > 1 ? rank_ : 0)) * Kernel::kTileRows;
    // K is shared out among the blocks of a cluster, or among parts that count as the innermost batch.
    const uint32 parts = Kernel::kPartsInMemory ? uint32(args_.parts) : Kernel::kSplitK;
    const uint32 part = Kernel::kPartsInMemory ? batch % parts : Kernel::kSplitK > 1 ? rank_ : 0;
    const auto [first_step, steps] = shareOf((uint32(args_.k) + skew + 63) / 64, part, parts);
    return {int(batch), row, int(index / height) * Kernel::kTileColumns, first_step, steps, row_class, skew};
  }

  const typename Kernel::Arguments& args_;
  int rank_;
  int first_;
  int row_tiles_;
  int column_tiles_;
};

// Shared memory: a ring of stages, the warps' staging buffers, and two barriers for each stage.
template <typename Kernel>
struct HopperRing : RingPosition<Kernel::kStages> {
  static constexpr int kStages = Kernel::kStages;
  static constexpr int kRowBoxes = Kernel::kTileRows / 64;
  static constexpr int kRowBytes = Kernel::kRowOperands * kRowBoxes * kBoxBytes;
  static constexpr int kStageBytes = kRowBytes + Kernel::kTileColumns * Kernel::kColumnOperands * 128;
  static constexpr int kStagingStart = kStages * kStageBytes;
  static constexpr int kBarrierStart =
      kStagingStart + (Kernel::kTileColumns >= 64 ? Kernel::kConsumers * 4 * 2 * kStagingBuffer : 0);

  BRAZE_INLINE uint32 rows() const { return start + this->stage * kStageBytes; }
  BRAZE_INLINE uint32 columns() const { return rows() + kRowBytes; }
  BRAZE_INLINE uint32 full() const { return start + kBarrierStart + 8 * this->stage; }
  BRAZE_INLINE uint32 empty() const { return full() + 8 * kStages; }

  uint32 start;
};

}  // namespace braze::math
