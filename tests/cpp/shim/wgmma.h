#pragma once

#include <array>
#include <deque>

#include "shim/hopper_machine.h"
#include "shim/shared_memory.h"

namespace braze::shim {

inline constexpr size_t kWarpgroupThreads = 128;

// The wgmmas of one warpgroup. Each reads its operands and its sums only when it is completed.
class WgmmaQueue {
 public:
  // Threads count from 0 in the warpgroup.
  void fence(size_t thread) { threads_[thread].fenced = true; }
  void issue(size_t thread, const Wgmma& part);
  void commit(size_t thread) { threads_[thread].group_ends.push_back(threads_[thread].issued); }
  // How many must be complete for no more than `pending` of the thread's groups to be under way.
  size_t neededFor(size_t thread, size_t pending);

  size_t completed() const { return completed_; }
  bool isIdle() const { return queue_.empty(); }
  // Completes those before `end` that all threads have issued, and returns whether there were any.
  bool completeUpTo(size_t end, SharedMemory& shared);

 private:
  struct Instruction {
    std::array<Wgmma, kWarpgroupThreads> parts{};
    size_t issuers = 0;
  };
  struct Thread {
    size_t issued = 0;
    std::vector<size_t> group_ends;
    bool fenced = false;
  };

  std::deque<Instruction> queue_;
  std::array<Thread, kWarpgroupThreads> threads_;
  size_t completed_ = 0;
};

}  // namespace braze::shim
