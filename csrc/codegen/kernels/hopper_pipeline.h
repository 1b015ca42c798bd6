// What Hopper's main loops share: a producer that fills rings of buffers, and consumers that hand them back.
#pragma once

#include "braze/codegen/kernels/hopper_instructions.h"

namespace braze::math {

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
  return __shfl_sync(~0U, thread / 32, 0);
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
