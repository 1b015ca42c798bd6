// What a kernel on the shim may ask of Hopper's asynchronous units. Kernels include this file, so it includes nothing.
#pragma once

namespace braze::shim {

// One thread's part in a wgmma.
struct Wgmma {
  float* sums;
  int columns;
  // The left operand is in four registers, or else described.
  const unsigned* registers;
  unsigned long long a;
  unsigned long long b;
  bool adds;
  bool half;
  bool a_along_k;
  bool b_along_k;
};

struct BoxPlace {
  const void* map;
  int inner;
  int outer;
  int batch;
};

// Barriers and tiles are named by their address in shared memory.
class HopperMachine {
 public:
  virtual void barrierInit(unsigned barrier, int arrivals) = 0;
  // At a barrier of the block of this rank, or at one of this block's for -1. It then also expects `bytes`.
  virtual void barrierArrive(unsigned barrier, int rank, int bytes) = 0;
  virtual void barrierWait(unsigned barrier, int parity) = 0;
  virtual void namedArrive(int id, int threads, bool waits) = 0;

  virtual void tmaLoad(unsigned to, const BoxPlace& box, unsigned barrier, int blocks) = 0;
  virtual void tmaStore(const BoxPlace& box, unsigned from) = 0;
  virtual void awaitStoreReads(unsigned pending) = 0;
  virtual void storeMatrices(unsigned row, const unsigned* matrices) = 0;
  virtual void fenceAsyncProxy() = 0;

  virtual void wgmmaFence() = 0;
  virtual void wgmma(const Wgmma& part) = 0;
  virtual void wgmmaCommit() = 0;
  virtual void wgmmaWait(unsigned pending) = 0;

 protected:
  ~HopperMachine() = default;
};

}  // namespace braze::shim
