// What Hopper's main loops share: a producer that fills rings of buffers, and consumers that hand them back.
#pragma once

#include "braze/codegen/kernels/hopper_instructions.h"

namespace braze::math {

// Tiles are made of boxes of 64 x 64 values with the 128-byte swizzle, each aligned to 1024 bytes.
inline constexpr int kBoxBytes = 64 * 64 * 2;

// The descriptor of a tile's `step`-th 16 values of K.
template <bool kAlongK, int kPanelBytes = kBoxBytes>
BRAZE_INLINE uint64 descriptorOf(uint32 tile, int step) {
  const uint32 start = tile + step * (kAlongK ? 16 * 2 : 16 * 128);
  return (start & 0x3FFFF) >> 4 | uint64(kAlongK ? 1 : kPanelBytes >> 4) << 16 | uint64(1024 >> 4) << 32 | 1ULL << 62;
}

template <int kStages>
struct RingPosition {
  BRAZE_INLINE void next() {
    if (int(++stage) == kStages) stage = 0, parity ^= 1;
  }
  BRAZE_INLINE void skip(uint32 count) {
    parity ^= (stage + count) / kStages % 2;
    stage = (stage + count) % kStages;
  }

  uint32 stage = 0;
  // Flips with each lap.
  uint32 parity = 0;
};

// A warpgroup tells each of the blocks that fill a buffer that it has read it.
template <int kBlocks>
BRAZE_INLINE void releaseBuffer(uint32 barrier) {
  const uint32 thread = threadNumber() % 128;
  if constexpr (kBlocks > 1) {
    if (thread < kBlocks) barrierArriveIn(barrier, thread);
  } else {
    if (thread == 0) barrierArrive(barrier);
  }
}

// Makes the barriers, which the first warp has initialized, ready for all blocks that signal them. Returns the number
// of this thread's warp.
template <int kBlocks, int kMaps>
BRAZE_INLINE int startBlock(const TensorMap (&maps)[kMaps]) {
  const uint32 thread = threadNumber();
  if (thread < 32) fenceBarrierInit();
  if (thread >= 32 && thread < 32 + kMaps) prefetchMap(maps[thread - 32]);
  if constexpr (kBlocks > 1) {
    arriveInCluster();
    awaitCluster();
  }
  syncBlock();
  // The shuffle tells the compiler that a branch on it is the same for a whole warp.
  return fromFirstLane(thread / 32);
}

// No block may leave while another can still signal it or read its memory.
template <int kCluster>
BRAZE_INLINE void endBlock() {
  if constexpr (kCluster > 1) {
    arriveInCluster();
    awaitCluster();
  }
}

}  // namespace braze::math
