// Which tiles a block of the Hopper streaming kernel takes, and where its operands lie in shared memory.
#pragma once

#include "braze/codegen/kernels/cuda_streaming.h"
#include "braze/codegen/kernels/hopper_epilogue.h"

namespace braze::math {

template <typename Kernel>
class StreamingTiles {
 public:
  static constexpr int kRows = 64 * Kernel::kConsumers;
  static constexpr int kCluster = Kernel::kMulticast * Kernel::kSplit;

  struct Tile {
    int batch;
    int row;
    int column;
    Span span;
  };

  BRAZE_INLINE StreamingTiles(const typename Kernel::Arguments& args, uint32 block)
      : args_(args), rank_(block % kCluster), first_(block / kCluster) {}

  BRAZE_INLINE int rank() const { return rank_; }

  template <typename Visit>
  BRAZE_INLINE void forEachTile(Visit visit) const {
    const uint32 row_tiles = (uint32(args_.rows) - 1) / (kRows * Kernel::kMulticast) + 1;
    const uint32 column_tiles = (uint32(args_.columns) - 1) / Kernel::kTileColumns + 1;
    const uint32 count = uint32(args_.batches) * row_tiles * column_tiles;
    const uint32 clusters = blockCount() / kCluster;
    // Under a mask tiles differ in length, which evens out if every other round is dealt backwards.
    BRAZE_ROLLED
    for (uint32 start = 0, own = first_; start + own < count; start += clusters, own = clusters - 1 - own) {
      const uint32 line = (start + own) / column_tiles;
      const uint32 batch = line / row_tiles;
      const int row = ((row_tiles - 1 - line % row_tiles) * Kernel::kMulticast + rank_ % Kernel::kMulticast) * kRows;
      Span span = spanOf<Kernel>(args_, batch, row, kRows);
      if constexpr (Kernel::kSplit > 1) {
        const Share share = shareOf(span.end - span.first, rank_, Kernel::kSplit);
        span.first += share.first;
        span.end = span.first + share.count;
      }
      visit(Tile{int(batch), row, int((start + own) % column_tiles) * Kernel::kTileColumns, span});
      if constexpr (Kernel::kSplit > 1) break;
    }
  }

 private:
  const typename Kernel::Arguments& args_;
  int rank_;
  int first_;
};

// kLines positions by kDepth values of K, in swizzled panels that are 64 values wide along the contiguous axis.
template <bool kAlongK, int kLines, int kDepth>
struct PanelledTile {
  static constexpr int kPanelBytes = (kAlongK ? kLines : kDepth) * 128;
  static constexpr int kBytes = ((kAlongK ? kDepth : kLines) + 63) / 64 * kPanelBytes;

  static BRAZE_INLINE uint32 lineAt(uint32 tile, int line) {
    return tile + (kAlongK ? line * 128 : line / 64 * kPanelBytes);
  }

  // For the `step`-th 16 values of K.
  static BRAZE_INLINE uint64 descriptorAt(uint32 tile, int step) {
    const int offset = kAlongK ? step / 4 * kPanelBytes + step % 4 * 32 : step * 16 * 128;
    return descriptorOf<kAlongK, kPanelBytes>(tile, 0) + (offset >> 4);
  }

  // Starts the copies of kCount lines. Blocks that share them each load their part of every panel.
  template <int kCount, int kBlocks>
  static BRAZE_INLINE void load(uint32 to, const TensorMap& map, int line, int k, int batch, uint32 barrier, int rank) {
    const int part = kBlocks > 1 ? rank * ((kAlongK ? kCount : kDepth) / kBlocks) : 0;
    BRAZE_UNROLL
    for (int panel = 0; panel * 64 < (kAlongK ? kDepth : kCount); ++panel) {
      tmaLoad<kBlocks>(to + panel * kPanelBytes + part * 128, map, (kAlongK ? k : line) + 64 * panel,
                       (kAlongK ? line : k) + part, batch, barrier);
    }
  }
};

// Buffers of kBytes that the copy engine fills and the consumers hand back, with two barriers each.
template <int kStages, int kBytes>
struct BufferRing : RingPosition<kStages> {
  BRAZE_INLINE BufferRing(uint32 start, uint32 barriers) : start_(start), barriers_(barriers) {}

  BRAZE_INLINE uint32 buffer() const { return start_ + this->stage * kBytes; }
  BRAZE_INLINE uint32 full() const { return barriers_ + 16 * this->stage; }
  BRAZE_INLINE uint32 empty() const { return full() + 8; }

  BRAZE_INLINE void initialize(int stage, int readers) const {
    if (stage >= kStages) return;
    barrierInit(barriers_ + 16 * stage, 1);
    barrierInit(barriers_ + 16 * stage + 8, readers);
  }

  // Calls load(buffer, barrier) once the next buffer is free.
  template <typename Load>
  BRAZE_INLINE void fill(Load load) {
    barrierWait(empty(), this->parity ^ 1);
    barrierExpect(full(), kBytes);
    load(buffer(), full());
    this->next();
  }

 private:
  uint32 start_;
  uint32 barriers_;
};

// Shared memory: the rings of rows, keys and values, the warps' staging buffers, and the barriers. Rows that are too
// deep to stay come along with the keys, kDepth values of K at a time.
template <typename Kernel>
struct StreamingRings {
  static constexpr bool kResident = Kernel::kRowBuffers > 0;
  using Rows = PanelledTile<Kernel::kRowsAlongK, StreamingTiles<Kernel>::kRows, Kernel::kDepth>;
  using Keys = PanelledTile<Kernel::kKeysAlongK, Kernel::kInner * Kernel::kChunk, Kernel::kDepth>;
  using Values = PanelledTile<Kernel::kColumnsAlongK, Kernel::kTileColumns, Kernel::kChunk>;
  static constexpr int kKeyBytes = Keys::kBytes + (kResident ? 0 : Rows::kBytes);
  static constexpr int kKeyStart = Kernel::kRowBuffers * Rows::kBytes;
  static constexpr int kValueStart = kKeyStart + Kernel::kKeyStages * kKeyBytes;
  static constexpr int kStagingStart = kValueStart + Kernel::kValueStages * Values::kBytes;

  explicit BRAZE_INLINE StreamingRings(uint32 start)
      : rows(start, start + Kernel::kBarrierStart),
        keys(start + kKeyStart, start + Kernel::kBarrierStart + 16 * Kernel::kRowBuffers),
        values(start + kValueStart, start + Kernel::kBarrierStart + 16 * (Kernel::kRowBuffers + Kernel::kKeyStages)),
        idle(start + Kernel::kBarrierStart + 16 * (Kernel::kRowBuffers + Kernel::kKeyStages + Kernel::kValueStages)) {}

  BufferRing<Kernel::kRowBuffers, Rows::kBytes> rows;
  BufferRing<Kernel::kKeyStages, kKeyBytes> keys;
  BufferRing<Kernel::kValueStages, Values::kBytes> values;
  // A barrier at which nothing arrives.
  uint32 idle;
};

}  // namespace braze::math
