#include "shim/hopper.h"

#include <cstring>

#include "braze/base/containers.h"

namespace braze::shim {
namespace {

std::string nameOfMbarrier(uint32_t address) {
  return format("the mbarrier at offset {}", address - SharedMemory::kFirstAddress);
}

class PhaseEnded final : public Condition {
 public:
  PhaseEnded(Hopper::Mbarrier& barrier, uint32_t address, int parity, SharedMemory& shared)
      : barrier_(barrier), address_(address), parity_(parity), shared_(shared) {}

  bool holds() const override { return barrier_.phase % 2 != parity_; }
  // One load at a time, so that a barrier which expects too few bytes opens before the rest are there.
  bool hasten() const override {
    if (barrier_.loads.empty()) return false;
    barrier_.loads.front().load(shared_);
    barrier_.bytes -= barrier_.loads.front().bytes();
    barrier_.loads.erase(barrier_.loads.begin());
    barrier_.advanceIfComplete();
    return true;
  }
  std::string describe() const override {
    return format("{}, whose phase {} lacks {} of {} arrivals and {} bytes", nameOfMbarrier(address_), barrier_.phase,
                  barrier_.missing, barrier_.arrivals, barrier_.bytes);
  }

 private:
  Hopper::Mbarrier& barrier_;
  uint32_t address_;
  int parity_;
  SharedMemory& shared_;
};

class AllArrived final : public Condition {
 public:
  AllArrived(const Hopper::NamedBarrier& barrier, int id) : barrier_(barrier), id_(id), phase_(barrier.phase) {}

  bool holds() const override { return barrier_.phase > phase_; }
  std::string describe() const override {
    return format("named barrier {}, which {} of {} threads have reached", id_, barrier_.arrived, barrier_.threads);
  }

 private:
  const Hopper::NamedBarrier& barrier_;
  int id_;
  int64_t phase_;
};

class WgmmasComplete final : public Condition {
 public:
  WgmmasComplete(WgmmaQueue& queue, size_t count, SharedMemory& shared)
      : queue_(queue), count_(count), shared_(shared) {}

  bool holds() const override { return queue_.completed() >= count_; }
  bool hasten() const override { return queue_.completeUpTo(count_, shared_); }
  std::string describe() const override { return "a wgmma that a part of the warpgroup has not issued"; }

 private:
  WgmmaQueue& queue_;
  size_t count_;
  SharedMemory& shared_;
};

}  // namespace

void Hopper::Mbarrier::advanceIfComplete() {
  if (missing != 0 || bytes != 0) return;
  missing = arrivals;
  ++phase;
}

Hopper::Hopper(Threads& threads, const LaunchShape& shape) : threads_(threads), blocks_(shape.cluster) {
  for (Block& each : blocks_) {
    each.warpgroups.resize(shape.threads / kWarpgroupThreads);
    each.threads.resize(shape.threads);
  }
}

void Hopper::endBlock(size_t rank) const {
  const Block& ended = blocks_[rank];
  for (const auto& [address, barrier] : ended.mbarriers)
    BRAZE_ASSERT(barrier.loads.empty(), "a block ends before the TMA loads of {} have landed", nameOfMbarrier(address));
  BRAZE_ASSERT(allOf(ended.threads, [](const Thread& each) { return each.stores.empty(); }),
               "a block ends before its TMA stores have read its shared memory");
  BRAZE_ASSERT(allOf(ended.warpgroups, [](const WgmmaQueue& queue) { return queue.isIdle(); }),
               "a block ends before its wgmmas are complete");
}

Hopper::Mbarrier& Hopper::mbarrierAt(size_t rank, uint32_t address) {
  BRAZE_ASSERT(rank < blocks_.size(), "a cluster of {} blocks has no rank {}", blocks_.size(), rank);
  const unsigned char* memory = threads_.sharedOf(rank).at(address, 8, 8, "an mbarrier instruction");
  const auto found = blocks_[rank].mbarriers.find(address);
  BRAZE_ASSERT(found != blocks_[rank].mbarriers.end(), "{} is used before it is initialised", nameOfMbarrier(address));
  BRAZE_ASSERT(std::memcmp(memory, "mbarrier", 8) == 0, "{} has been overwritten", nameOfMbarrier(address));
  return found->second;
}

void Hopper::barrierInit(unsigned barrier, int arrivals) {
  std::copy_n("mbarrier", 8, shared().at(barrier, 8, 8, "an mbarrier instruction"));
  block().mbarriers[barrier] = {arrivals, arrivals};
}

void Hopper::barrierArrive(unsigned barrier, int rank, int bytes) {
  Mbarrier& reached = mbarrierAt(rank < 0 ? threads_.rank() : rank, barrier);
  BRAZE_ASSERT(reached.missing > 0, "{} gets more than its {} arrivals in phase {}", nameOfMbarrier(barrier),
               reached.arrivals, reached.phase);
  reached.bytes += bytes;
  --reached.missing;
  reached.advanceIfComplete();
}

void Hopper::barrierWait(unsigned barrier, int parity) {
  threads_.await(PhaseEnded(mbarrierAt(threads_.rank(), barrier), barrier, parity, shared()));
}

void Hopper::namedArrive(int id, int threads, bool waits) {
  threads_.syncWarp();
  NamedBarrier& barrier = block().named.at(id);
  BRAZE_ASSERT(barrier.arrived == 0 || barrier.threads == threads, "named barrier {} is for {} threads and for {}", id,
               barrier.threads, threads);
  const AllArrived all_arrived(barrier, id);
  barrier.threads = threads;
  if (++barrier.arrived == threads) barrier = {.phase = barrier.phase + 1};
  if (waits) threads_.await(all_arrived);
}

void Hopper::tmaLoad(unsigned to, const BoxPlace& place, unsigned barrier, int blocks) {
  const Box box(place, to);
  for (int i = 0; i < blocks; ++i) {
    const size_t rank = blocks > 1 ? i : threads_.rank();
    mbarrierAt(rank, barrier).loads.push_back(box);
    box.spoil(threads_.sharedOf(rank));
  }
}

void Hopper::tmaStore(const BoxPlace& place, unsigned from) {
  const Box box(place, from);
  for (const Thread& writer : block().threads) {
    BRAZE_ASSERT(!anyOf(writer.unfenced, [&](uint32_t row) { return row - from < box.bytes(); }),
                 "a TMA store reads what stmatrix wrote, with no fenceAsyncProxy between");
  }
  thread().stores.push_back(box);
}

void Hopper::awaitStoreReads(unsigned pending) {
  for (std::deque<Box>& stores = thread().stores; stores.size() > pending; stores.pop_front())
    stores.front().store(shared());
}

void Hopper::storeMatrices(unsigned row, const unsigned* matrices) {
  const std::array<uint32_t, 4> words = threads_.rowOfMatrices(matrices);
  std::memcpy(shared().at(row, sizeof(words), sizeof(words), "stmatrix"), words.data(), sizeof(words));
  addUnique(thread().unfenced, row);
}

void Hopper::wgmmaWait(unsigned pending) {
  threads_.await(WgmmasComplete(warpgroup(), warpgroup().neededFor(placeInWarpgroup(), pending), shared()));
}

}  // namespace braze::shim
