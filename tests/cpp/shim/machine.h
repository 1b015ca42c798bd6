// What a kernel on the shim may ask of the thread that runs it. Kernels include this file, so it includes nothing.
#pragma once

namespace braze::shim {

enum class Fragment { Half, BFloat16, Tf32 };

class HopperMachine;

class Machine {
 public:
  virtual unsigned threadNumber() const = 0;
  virtual unsigned blockNumber() const = 0;
  virtual unsigned blockCount() const = 0;
  // That of this thread's block, or of another in its cluster.
  virtual unsigned char* sharedMemory() = 0;
  virtual unsigned char* sharedMemoryOf(int rank) = 0;
  virtual unsigned sharedAddressOf(const void* shared) = 0;
  virtual HopperMachine& hopper() = 0;

  virtual void syncWarp() = 0;
  virtual void syncBlock() = 0;
  virtual void arriveInCluster() = 0;
  virtual void awaitCluster() = 0;
  virtual unsigned shuffleXor(unsigned word, int lanes) = 0;
  virtual unsigned fromFirstLane(unsigned word) = 0;
  virtual void failIndex(const char* op, long long index, long long bound) = 0;

  virtual void copyAsync(void* to, const void* from, int bytes) = 0;
  virtual void commitCopies() = 0;
  virtual void awaitCopies(unsigned pending) = 0;

  virtual void loadMatrices(const unsigned* row, bool transposed, unsigned* matrices) = 0;
  virtual void multiply(Fragment type, float* sums, const unsigned* a, unsigned b0, unsigned b1) = 0;
  virtual void multiplyDoubles(double* sums, double a, double b) = 0;

  virtual float halfToFloat(unsigned short bits) const = 0;
  virtual unsigned short toHalf(float value) const = 0;
  virtual unsigned short toBFloat16(float value) const = 0;

 protected:
  ~Machine() = default;
};

// Runs one thread of a kernel.
using Entry = void (*)(Machine* machine, const void* arguments);

}  // namespace braze::shim
