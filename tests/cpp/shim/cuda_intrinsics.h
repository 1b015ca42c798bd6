// Takes the place of codegen/kernels/cuda_intrinsics.h in kernels that run on the shim.
#pragma once

#include "braze/codegen/kernels/common.h"
#include "machine.h"

#define BRAZE_ROLLED
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

namespace braze::math {

static shim::Machine* machine;

struct alignas(16) float4 {
  float x, y, z, w;
};

inline uint32 threadNumber() { return machine->threadNumber(); }
inline uint32 blockNumber() { return machine->blockNumber(); }
inline uint32 blockCount() { return machine->blockCount(); }
inline uint8* sharedMemory() { return machine->sharedMemory(); }
inline uint32 sharedAddressOf(const void* shared) { return machine->sharedAddressOf(shared); }
inline void syncWarp() { machine->syncWarp(); }
inline void syncBlock() { machine->syncBlock(); }
inline void arriveInCluster() { machine->arriveInCluster(); }
inline void awaitCluster() { machine->awaitCluster(); }
inline void releaseToCluster() {}
inline void acquireFromCluster() {}
inline void syncCluster() {
  arriveInCluster();
  awaitCluster();
}
inline uint32 lowBits(uint32 count) { return count < 32 ? (1U << count) - 1 : ~0U; }
inline uint32 shuffleXor(uint32 word, int lanes) { return machine->shuffleXor(word, lanes); }
inline uint32 fromFirstLane(uint32 word) { return machine->fromFirstLane(word); }
inline void admitNextKernel() {}
inline void awaitPreviousKernel(bool /*admits_next*/ = true) {}

inline void failIndex(const char* op, int64 index, int64 bound) { machine->failIndex(op, index, bound); }

inline void loadInOrder(uint32 (&words)[4], const void* memory) {
  struct alignas(16) Aligned {
    uint32 words[4];
  };
  const Aligned loaded = *static_cast<const Aligned*>(memory);
  __builtin_memcpy(words, loaded.words, sizeof(words));
}

inline uint32 withLowByte(uint32 word, uint32 source, int byte) {
  return (word & ~0xFFU) | (source >> 8 * byte & 0xFF);
}

inline void copyAsync(void* to, const void* from, int bytes) { machine->copyAsync(to, from, bytes); }
inline void commitCopies() { machine->commitCopies(); }
template <int kPending>
void awaitCopies() {
  machine->awaitCopies(kPending);
}

template <typename T>
const T* inBlock(const T* shared, int rank) {
  return reinterpret_cast<const T*>(machine->sharedMemoryOf(rank) +
                                    (reinterpret_cast<const uint8*>(shared) - sharedMemory()));
}

inline float halfToFloat(bits16 half) { return machine->halfToFloat(half); }
inline uint32 packHalves(float low, float high) { return machine->toHalf(low) | uint32(machine->toHalf(high)) << 16; }
inline uint32 packBFloat16s(float low, float high) {
  return machine->toBFloat16(low) | uint32(machine->toBFloat16(high)) << 16;
}

inline float flushed(float a) { return fabs(a) < 0x1p-126F ? copysign(0.0F, a) : a; }
inline float approximateExp2(float a) { return flushed(exp2(a)); }
inline float approximateReciprocal(float a) { return flushed(1 / flushed(a)); }
inline float approximateInverseSqrt(float a) { return 1 / sqrt(a); }
inline float approximateDivide(float a, float b) { return a / b; }
// As coarse as the instruction may be, so that a use which needs more shows here too.
inline float approximateTanh(float a) { return bitCast<float>((bitCast<uint32>(tanh(a)) + 0x1000) & ~0x1FFFU); }

}  // namespace braze::math
