// Hopper's asynchronous instructions, one small function each. Barriers and tiles are named by their 32-bit address in
// shared memory. The tests replace this file to run them on the host.
#pragma once

#include "braze/codegen/kernels/cuda.h"
#include "braze/codegen/kernels/tiled_instructions.h"

namespace braze::math {

BRAZE_INLINE void barrierInit(uint32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}
BRAZE_INLINE void fenceBarrierInit() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
BRAZE_INLINE void barrierExpect(uint32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}
BRAZE_INLINE void barrierArrive(uint32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
BRAZE_INLINE void barrierArriveIn(uint32 barrier, int rank) {
  asm volatile(
      "{.reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a];}" ::"r"(barrier),
      "r"(rank)
      : "memory");
}
// A new barrier lets a wait for parity 1 through, which is how a producer's first lap starts.
#ifdef BRAZE_KERNEL_DEBUG
BRAZE_INLINE void barrierWait(uint32 barrier, int parity) {
  // Some seconds. No working kernel comes near that.
  constexpr int64 kMostCycles = 1LL << 32;
  for (const int64 start = clock64(); clock64() - start < kMostCycles;) {
    uint32 passed;
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                 : "=r"(passed)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    if (passed != 0) return;
  }
  if (threadNumber() % 32 == 0) {
    printf("braze: deadlock: warp %u of block %u waits for the mbarrier at offset %u\n", threadNumber() / 32,
           blockNumber(), barrier - sharedAddressOf(sharedMemory()));
  }
  __assertfail("an mbarrier never completed", "braze", 0, "barrierWait", sizeof(char));
}
#else
BRAZE_INLINE void barrierWait(uint32 barrier, int parity) {
  asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"(barrier),
               "r"(parity)
               : "memory");
}
#endif

BRAZE_INLINE void namedSync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
BRAZE_INLINE void namedArrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

template <int kRegisters>
BRAZE_INLINE void shrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
BRAZE_INLINE void growRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Makes this thread's writes to shared memory visible to the copy engine and the tensor cores.
BRAZE_INLINE void fenceAsyncProxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

BRAZE_INLINE void prefetchMap(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// With more than one block, the box lands in each and signals each one's barrier.
template <int kBlocks>
BRAZE_INLINE void tmaLoad(uint32 to, const TensorMap& map, int inner, int outer, int batch, uint32 barrier) {
  if constexpr (kBlocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
            "r"(to),
        "l"(&map), "r"(inner), "r"(outer), "r"(batch), "r"(barrier)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
        "l"(&map), "r"(inner), "r"(outer), "r"(batch), "r"(barrier), "h"(bits16((1 << kBlocks) - 1))
        : "memory");
  }
}

// Only into the L2 cache, which a later write keeps up to date.
BRAZE_INLINE void tmaPrefetch(const TensorMap& map, int inner, int outer, int batch) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(inner), "r"(outer),
               "r"(batch));
}

BRAZE_INLINE void tmaStore(const TensorMap& map, int inner, int outer, int batch, uint32 from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; cp.async.bulk.commit_group;" ::
          "l"(&map),
      "r"(inner), "r"(outer), "r"(batch), "r"(from)
      : "memory");
}
// Waits until all but kPending of this thread's stores have read their shared memory.
template <int kPending>
BRAZE_INLINE void awaitStoreReads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

// Four 8 x 8 matrices of 16-bit values. Each lane names one row.
BRAZE_INLINE void storeMatrices(uint32 row, uint32 a, uint32 b, uint32 c, uint32 d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(a), "r"(b), "r"(c),
               "r"(d)
               : "memory");
}

BRAZE_INLINE void wgmmaFence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
BRAZE_INLINE void wgmmaCommit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
BRAZE_INLINE void wgmmaWait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving reads of an accumulator above the wait.
template <int kFirst = 256, int kCount>
BRAZE_INLINE void pin(float (&d)[kCount]) {
  BRAZE_UNROLL
  for (int i = 0; i < kFirst && i < kCount; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

// clang-format off
#define BRAZE_D4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define BRAZE_D8(i) BRAZE_D4(i), BRAZE_D4((i) + 4)
#define BRAZE_D16(i) BRAZE_D8(i), BRAZE_D8((i) + 8)
#define BRAZE_D32(i) BRAZE_D16(i), BRAZE_D16((i) + 16)
#define BRAZE_D64(i) BRAZE_D32(i), BRAZE_D32((i) + 32)
#define BRAZE_D96(i) BRAZE_D64(i), BRAZE_D32((i) + 64)
#define BRAZE_D128(i) BRAZE_D64(i), BRAZE_D64((i) + 64)
#define BRAZE_R8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define BRAZE_R16 BRAZE_R8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define BRAZE_R32 BRAZE_R16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define BRAZE_R64 BRAZE_R32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define BRAZE_R96 BRAZE_R64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define BRAZE_R128 BRAZE_R96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define BRAZE_WGMMA_OF(type, columns, count, adds, operands, ...) \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type \
               "." type " {" BRAZE_R##count "}, " operands ";}" : BRAZE_D##count(0) : __VA_ARGS__)
#define BRAZE_WGMMA_OF_EITHER(...) \
  if constexpr (kHalf) { \
    BRAZE_WGMMA_OF("f16", __VA_ARGS__); \
  } else { \
    BRAZE_WGMMA_OF("bf16", __VA_ARGS__); \
  }

// d = a @ b + (add ? d : 0), for 64 rows and 16 values of K. In thread t, d[i] is row 16 (t / 32) + t % 32 / 4 +
// 8 (i / 2 % 2) and column 8 (i / 4) + 2 (t % 4) + i % 2. The second form takes `a` from four registers, which hold
// pairs of values laid out as d[0] to d[7] are.
#define BRAZE_WGMMA(columns, count, i0, i1, i2, i3, i4, i5, i6) \
  template <bool kHalf, bool kRowsAlongK, bool kColumnsAlongK> \
  BRAZE_INLINE void wgmma(float (&d)[count], uint64 a, uint64 b, int add) { \
    BRAZE_WGMMA_OF_EITHER(columns, count, i2, i0 ", " i1 ", p, 1, 1, " i3 ", " i4, \
                          "l"(a), "l"(b), "r"(add), "n"(kRowsAlongK ? 0 : 1), "n"(kColumnsAlongK ? 0 : 1)) \
  } \
  template <bool kHalf, bool kColumnsAlongK> \
  BRAZE_INLINE void wgmma(float (&d)[count], const uint32* a, uint64 b) { \
    BRAZE_WGMMA_OF_EITHER(columns, count, i5, "{" i0 ", " i1 ", " i2 ", " i3 "}, " i4 ", p, 1, 1, " i6, \
                          "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(1), "n"(kColumnsAlongK ? 0 : 1)) \
  }
BRAZE_WGMMA(16, 8, "%8", "%9", "%10", "%11", "%12", "%13", "%14")
BRAZE_WGMMA(32, 16, "%16", "%17", "%18", "%19", "%20", "%21", "%22")
BRAZE_WGMMA(64, 32, "%32", "%33", "%34", "%35", "%36", "%37", "%38")
BRAZE_WGMMA(128, 64, "%64", "%65", "%66", "%67", "%68", "%69", "%70")
BRAZE_WGMMA(192, 96, "%96", "%97", "%98", "%99", "%100", "%101", "%102")
BRAZE_WGMMA(256, 128, "%128", "%129", "%130", "%131", "%132", "%133", "%134")
// clang-format on

}  // namespace braze::math
