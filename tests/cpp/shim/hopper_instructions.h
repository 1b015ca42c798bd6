// Takes the place of codegen/kernels/hopper_instructions.h in kernels that run on the shim.
#pragma once

#include "braze/codegen/kernels/cuda.h"
#include "braze/codegen/kernels/tiled_instructions.h"
#include "hopper_machine.h"

namespace braze::math {

inline void barrierInit(uint32 barrier, int arrivals) { machine->hopper().barrierInit(barrier, arrivals); }
inline void fenceBarrierInit() {}
inline void barrierExpect(uint32 barrier, int bytes) { machine->hopper().barrierArrive(barrier, -1, bytes); }
inline void barrierArrive(uint32 barrier) { machine->hopper().barrierArrive(barrier, -1, 0); }
inline void barrierArriveIn(uint32 barrier, int rank) { machine->hopper().barrierArrive(barrier, rank, 0); }
inline void barrierWait(uint32 barrier, int parity) { machine->hopper().barrierWait(barrier, parity); }

inline void namedSync(int id, int threads) { machine->hopper().namedArrive(id, threads, true); }
inline void namedArrive(int id, int threads) { machine->hopper().namedArrive(id, threads, false); }

template <int kRegisters>
void shrinkRegisters() {}
template <int kRegisters>
void growRegisters() {}

inline void fenceAsyncProxy() { machine->hopper().fenceAsyncProxy(); }
inline void prefetchMap(const TensorMap& /*map*/) {}

template <int kBlocks>
void tmaLoad(uint32 to, const TensorMap& map, int inner, int outer, int batch, uint32 barrier) {
  machine->hopper().tmaLoad(to, {&map, inner, outer, batch}, barrier, kBlocks);
}
inline void tmaPrefetch(const TensorMap& /*map*/, int /*inner*/, int /*outer*/, int /*batch*/) {}
inline void tmaStore(const TensorMap& map, int inner, int outer, int batch, uint32 from) {
  machine->hopper().tmaStore({&map, inner, outer, batch}, from);
}
template <int kPending>
void awaitStoreReads() {
  machine->hopper().awaitStoreReads(kPending);
}

inline void storeMatrices(uint32 row, uint32 a, uint32 b, uint32 c, uint32 d) {
  const uint32 matrices[] = {a, b, c, d};
  machine->hopper().storeMatrices(row, matrices);
}

inline void wgmmaFence() { machine->hopper().wgmmaFence(); }
inline void wgmmaCommit() { machine->hopper().wgmmaCommit(); }
template <int kPending>
void wgmmaWait() {
  machine->hopper().wgmmaWait(kPending);
}

template <int kFirst = 256, int kCount>
void pin(float (&/*d*/)[kCount]) {}

template <bool kHalf, bool kRowsAlongK, bool kColumnsAlongK, int kCount>
void wgmma(float (&d)[kCount], uint64 a, uint64 b, int add) {
  machine->hopper().wgmma({d, 2 * kCount, nullptr, a, b, add != 0, kHalf, kRowsAlongK, kColumnsAlongK});
}
template <bool kHalf, bool kColumnsAlongK, int kCount>
void wgmma(float (&d)[kCount], const uint32* a, uint64 b) {
  machine->hopper().wgmma({d, 2 * kCount, a, 0, b, true, kHalf, true, kColumnsAlongK});
}

}  // namespace braze::math
