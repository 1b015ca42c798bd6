#pragma once

#include <map>

#include "braze/base/launch.h"
#include "shim/threads.h"
#include "shim/tma.h"
#include "shim/wgmma.h"

namespace braze::shim {

// The barriers and the asynchronous units of one cluster. A load spoils its target at once. It lands, and a wgmma or a
// store reads its operands, only when a thread waits for that.
class Hopper final : public HopperMachine {
 public:
  Hopper(Threads& threads, const LaunchShape& shape);

  // Throws if work that needs the block's shared memory is still under way.
  void endBlock(size_t rank) const;

  void barrierInit(unsigned barrier, int arrivals) override;
  void barrierArrive(unsigned barrier, int rank, int bytes) override;
  void barrierWait(unsigned barrier, int parity) override;
  void namedArrive(int id, int threads, bool waits) override;

  void tmaLoad(unsigned to, const BoxPlace& place, unsigned barrier, int blocks) override;
  void tmaStore(const BoxPlace& place, unsigned from) override;
  void awaitStoreReads(unsigned pending) override;
  void storeMatrices(unsigned row, const unsigned* matrices) override;
  void fenceAsyncProxy() override { thread().unfenced.clear(); }

  void wgmmaFence() override { warpgroup().fence(placeInWarpgroup()); }
  void wgmma(const Wgmma& part) override { warpgroup().issue(placeInWarpgroup(), part); }
  void wgmmaCommit() override { warpgroup().commit(placeInWarpgroup()); }
  void wgmmaWait(unsigned pending) override;

  struct Mbarrier {
    int arrivals = 0;
    // What the current phase still lacks.
    int missing = 0;
    int64_t bytes = 0;
    int64_t phase = 0;
    // Those that signal it, and have not landed.
    std::vector<Box> loads;

    void advanceIfComplete();
  };
  struct NamedBarrier {
    int threads = 0;
    int arrived = 0;
    int64_t phase = 0;
  };

 private:
  struct Thread {
    std::deque<Box> stores;
    // The rows that it has written with stmatrix since its last fence.
    std::vector<uint32_t> unfenced;
  };
  struct Block {
    std::map<uint32_t, Mbarrier> mbarriers;
    std::array<NamedBarrier, 16> named;
    std::vector<WgmmaQueue> warpgroups;
    std::vector<Thread> threads;
  };

  Block& block() { return blocks_[threads_.rank()]; }
  SharedMemory& shared() { return threads_.sharedOf(threads_.rank()); }
  Thread& thread() { return block().threads[threads_.threadNumber()]; }
  WgmmaQueue& warpgroup() { return block().warpgroups.at(threads_.threadNumber() / kWarpgroupThreads); }
  size_t placeInWarpgroup() const { return threads_.threadNumber() % kWarpgroupThreads; }
  Mbarrier& mbarrierAt(size_t rank, uint32_t address);

  Threads& threads_;
  std::vector<Block> blocks_;
};

}  // namespace braze::shim
