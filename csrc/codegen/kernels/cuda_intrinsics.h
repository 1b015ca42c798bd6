// The instructions that kernels without tensor cores use, one small function each. The tests replace this file to run
// such kernels on the host.
#pragma once

#include "braze/codegen/kernels/common.h"

#define BRAZE_ROLLED _Pragma("unroll 1")

namespace braze::math {

BRAZE_INLINE uint32 threadNumber() { return threadIdx.x; }
BRAZE_INLINE uint32 blockNumber() { return blockIdx.x; }
BRAZE_INLINE uint32 blockCount() { return gridDim.x; }

BRAZE_INLINE uint8* sharedMemory() {
  extern __shared__ __align__(1024) uint8 memory[];
  return memory;
}

BRAZE_INLINE uint32 sharedAddressOf(const void* shared) { return __cvta_generic_to_shared(shared); }

// 16 aligned bytes. A load from global memory stays where it is written: the compiler would move some down to their
// uses, and fewer would then be on their way at once.
BRAZE_INLINE void loadInOrder(uint32 (&words)[4], const void* memory) {
  if (__isGlobal(memory)) {
    asm volatile("ld.global.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(memory)
                 : "memory");
  } else {
    const uint4 loaded = *static_cast<const uint4*>(memory);
    words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
  }
}

// Copies `bytes` into shared memory, and fills the rest of the 16 with zeros.
BRAZE_INLINE void copyAsync(void* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddressOf(to)), "l"(from), "r"(bytes)
               : "memory");
}
BRAZE_INLINE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
BRAZE_INLINE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// `word` with its lowest byte replaced by one of `source`.
BRAZE_INLINE uint32 withLowByte(uint32 word, uint32 source, int byte) {
  return __byte_perm(word, source, 0x3214 + byte);
}

// The lowest `count` bits, or all 32. Written as a clamp and a shift, ptxas 13.0 gets a test of the result wrong.
BRAZE_INLINE uint32 lowBits(uint32 count) {
  asm("bmsk.clamp.b32 %0, 0, %0;" : "+r"(count));
  return count;
}

BRAZE_INLINE void syncWarp() { __syncwarp(); }
BRAZE_INLINE void syncBlock() { __syncthreads(); }
BRAZE_INLINE uint32 shuffleXor(uint32 word, int lanes) { return __shfl_xor_sync(~0U, word, lanes); }
BRAZE_INLINE uint32 fromFirstLane(uint32 word) { return __shfl_sync(~0U, word, 0); }

BRAZE_INLINE void admitNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Waits for the previous kernel's results, and by default then lets the next kernel start its own set-up.
BRAZE_INLINE void awaitPreviousKernel(bool admits_next = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (admits_next) admitNextKernel();
}

#if __CUDA_ARCH__ >= 900
// The two halves of a cluster's barrier. By themselves they order no memory.
BRAZE_INLINE void arriveInCluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
BRAZE_INLINE void awaitCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Order shared memory around a signal between the blocks of a cluster. Where PTX can, they leave global memory out,
// which saves waiting for earlier stores.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
BRAZE_INLINE void releaseToCluster() { asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory"); }
BRAZE_INLINE void acquireFromCluster() {
  asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
}
#else
BRAZE_INLINE void releaseToCluster() { asm volatile("fence.acq_rel.cluster;" ::: "memory"); }
BRAZE_INLINE void acquireFromCluster() { releaseToCluster(); }
#endif

BRAZE_INLINE void syncCluster() {
  releaseToCluster();
  arriveInCluster();
  awaitCluster();
}

// The same place in the shared memory of another block of the cluster.
template <typename T>
BRAZE_INLINE const T* inBlock(const T* shared, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}
#endif

// Ends the kernel, as PyTorch's own index checks do.
__device__ __noinline__ inline void failIndex(const char* op, int64 index, int64 bound) {
  printf("braze: %s: index %lld is out of range for an axis of size %lld\n", op, index, bound);
  __assertfail("index out of range", "braze", 0, op, sizeof(char));
}

BRAZE_INLINE float halfToFloat(bits16 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
BRAZE_INLINE uint32 packHalves(float low, float high) {
  uint32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
BRAZE_INLINE uint32 packBFloat16s(float low, float high) {
  uint32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

#define BRAZE_UNARY(name, instruction)     \
  BRAZE_INLINE float name(float a) {       \
    asm(instruction " %0, %0;" : "+f"(a)); \
    return a;                              \
  }
#define BRAZE_BINARY(name, instruction)                 \
  BRAZE_INLINE float name(float a, float b) {           \
    asm(instruction " %0, %0, %1;" : "+f"(a) : "f"(b)); \
    return a;                                           \
  }
// Within 2 ulp; the first two flush subnormals.
BRAZE_UNARY(approximateExp2, "ex2.approx.ftz.f32")
BRAZE_UNARY(approximateReciprocal, "rcp.approx.ftz.f32")
BRAZE_UNARY(approximateInverseSqrt, "rsqrt.approx.f32")
BRAZE_BINARY(approximateDivide, "div.full.f32")
// Within 2^-11 of the result.
BRAZE_UNARY(approximateTanh, "tanh.approx.f32")
BRAZE_BINARY(greater, "max.NaN.f32")
BRAZE_BINARY(lesser, "min.NaN.f32")
#undef BRAZE_UNARY
#undef BRAZE_BINARY

}  // namespace braze::math
