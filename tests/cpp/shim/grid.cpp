#include "shim/grid.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <exception>
#include <optional>
#include <span>

#include "braze/base/containers.h"
#include "braze/base/device.h"
#include "braze/base/format.h"
#include "shim/hopper.h"

namespace braze::shim {
namespace {

namespace context = boost::context;

constexpr size_t kStackBytes = size_t{512} << 10;

enum class Wait : uint8_t { Nothing, Warp, Block, Cluster, Condition, Exited };

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
  size_t group;
};

struct Thread {
  context::fiber fibre;
  Wait wait = Wait::Nothing;
  const Condition* condition = nullptr;
  size_t exchanges = 0;
  // At the cluster's barrier.
  size_t arrivals = 0;
  size_t waits = 0;
  // Those that are on their way.
  std::vector<Copy> copies;
  size_t committed_groups = 0;
};

struct Block {
  SharedMemory shared;
  std::vector<Thread> threads;
  // Two for each thread: a lane may make its next while another has yet to take this one.
  std::array<std::vector<Offer>, 2> offers;
  bool ended = false;
};

// Stacks are used again, since AddressSanitizer makes each large allocation slow.
struct PooledStack {
  static std::vector<context::stack_context>& pool() {
    static std::vector<context::stack_context> stacks;
    return stacks;
  }
  static context::stack_context allocate() {
    if (pool().empty()) return context::fixedsize_stack(kStackBytes).allocate();
    const context::stack_context stack = pool().back();
    pool().pop_back();
    return stack;
  }
  static void deallocate(context::stack_context& stack) { pool().push_back(stack); }
};

// Lets the threads go on if all wait for `wait`.
bool release(std::span<Thread> threads, Wait wait) {
  if (!allOf(threads, [&](const Thread& thread) { return thread.wait == wait; })) return false;
  for (Thread& thread : threads) thread.wait = Wait::Nothing;
  return true;
}

std::string describe(const Thread& thread) {
  if (thread.wait == Wait::Condition) return thread.condition->describe();
  if (thread.wait == Wait::Warp) return "the rest of the warp";
  return thread.wait == Wait::Block ? "the block's barrier" : "the cluster's barrier";
}

class Cluster final : public Threads {
 public:
  Cluster(Entry entry, const LaunchShape& shape, const void* arguments, int64_t first_block)
      : shape_(shape), first_block_(first_block), backwards_(first_block / shape.cluster % 2 == 1) {
    for (int rank = 0; rank < shape.cluster; ++rank) {
      Block& block = blocks_.emplace_back(Block{SharedMemory(shape.shared_bytes), std::vector<Thread>(shape.threads)});
      block.offers.fill(std::vector<Offer>(shape.threads));
      for (Thread& thread : block.threads) {
        thread.fibre = {std::allocator_arg, PooledStack(), [this, entry, arguments](context::fiber&& scheduler) {
                          scheduler_ = std::move(scheduler);
                          runThread(entry, arguments);
                          return std::move(scheduler_);
                        }};
      }
    }
  }

  // A kernel cannot be unwound, so the threads of one that failed are left as they are.
  ~Cluster() {
    for (Block& block : blocks_) {
      if (block.ended) continue;
      static auto& abandoned = *new std::vector<std::vector<Thread>>;
      abandoned.push_back(std::move(block.threads));
      PooledStack::pool().clear();
    }
  }
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void run() {
    do {
      resumed_ = false;
      for (size_t i = 0; i < blocks_.size(); ++i) runBlock(inOrder(i, blocks_.size()));
    } while (releaseCluster() || resumed_ || hastenOne());
    BRAZE_ASSERT(allOf(blocks_, [](const Block& block) { return block.ended; }), "deadlock:{}", describeWaits());
    if (!fault_.empty()) throw IndexError(fault_);
  }

  unsigned threadNumber() const override { return thread_; }
  unsigned blockNumber() const override { return first_block_ + rank_; }
  unsigned blockCount() const override { return shape_.blocks; }
  size_t rank() const override { return rank_; }

  SharedMemory& sharedOf(size_t rank) override { return blocks_.at(rank).shared; }
  unsigned char* sharedMemory() override { return sharedOf(rank_).data(); }
  unsigned char* sharedMemoryOf(int rank) override {
    BRAZE_ASSERT(!blocks_.at(rank).ended, "block {} reads the shared memory of one that has ended", blockNumber());
    return sharedOf(rank).data();
  }
  unsigned sharedAddressOf(const void* shared) override {
    return SharedMemory::kFirstAddress + (static_cast<const unsigned char*>(shared) - sharedMemory());
  }
  HopperMachine& hopper() override { return hopper_ ? *hopper_ : hopper_.emplace(*this, shape_); }

  void await(const Condition& condition) override {
    if (condition.holds()) return;
    current().condition = &condition;
    await(Wait::Condition);
  }
  void syncBlock() override { await(Wait::Block); }
  void arriveInCluster() override { ++current().arrivals; }
  void awaitCluster() override {
    ++current().waits;
    await(Wait::Cluster);
  }
  void failIndex(const char* op, long long index, long long bound) override {
    fault_ = format("{}: index {} is out of range for an axis of size {}", op, index, bound);
  }

  // A copy spoils its target at once, and lands as late as it may.
  void copyAsync(void* to, const void* from, int bytes) override {
    BRAZE_ASSERT(reinterpret_cast<uintptr_t>(to) % 16 == 0 && reinterpret_cast<uintptr_t>(from) % 16 == 0,
                 "cp.async needs addresses that are multiples of 16");
    std::memset(to, kUnwritten, 16);
    current().copies.push_back({to, from, static_cast<size_t>(bytes), current().committed_groups});
  }
  void commitCopies() override { ++current().committed_groups; }
  void awaitCopies(unsigned pending) override {
    std::erase_if(current().copies, [&](const Copy& copy) {
      if (copy.group + pending >= current().committed_groups) return false;
      std::memcpy(std::memset(copy.to, 0, 16), copy.from, copy.bytes);
      return true;
    });
  }

 private:
  const Offer* exchange(const Offer& offer) override {
    std::vector<Offer>& offers = blocks_[rank_].offers[current().exchanges++ % 2];
    offers[thread_] = offer;
    await(Wait::Warp);
    return &offers[thread_ / kWarpThreads * kWarpThreads];
  }

  void runThread(Entry entry, const void* arguments) {
    try {
      entry(this, arguments);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    current().wait = Wait::Exited;
  }

  // Completes the asynchronous work that one thread waits for. Returns whether there was any.
  bool hastenOne() {
    for (size_t i = 0; i < blocks_.size(); ++i) {
      const std::vector<Thread>& threads = blocks_[inOrder(i, blocks_.size())].threads;
      for (size_t j = 0; j < threads.size(); ++j) {
        const Thread& thread = threads[inOrder(j, threads.size())];
        if (thread.wait != Wait::Condition || !thread.condition->hasten()) continue;
        while (!thread.condition->holds() && thread.condition->hasten()) {
        }
        return true;
      }
    }
    return false;
  }

  // A line for each thing that threads wait for.
  std::string describeWaits() const {
    std::string text;
    for (size_t rank = 0; rank < blocks_.size(); ++rank) {
      std::vector<std::string> seen;
      for (size_t i = 0; i < blocks_[rank].threads.size(); ++i) {
        const Thread& thread = blocks_[rank].threads[i];
        if (thread.wait == Wait::Exited || contains(seen, describe(thread))) continue;
        text +=
            format("\nthread {} of block {} waits for {}", i, first_block_ + rank, seen.emplace_back(describe(thread)));
      }
    }
    return text;
  }

  // Whether any thread may go on.
  bool releaseCluster() {
    size_t completed = SIZE_MAX;
    for (const Block& block : blocks_) {
      for (const Thread& thread : block.threads)
        completed = thread.wait == Wait::Exited ? completed : std::min(completed, thread.arrivals);
    }
    bool released = false;
    for (Block& block : blocks_) {
      for (Thread& thread : block.threads)
        released |= thread.waits <= completed && release({&thread, 1}, Wait::Cluster);
    }
    return released;
  }

  static bool hasExited(const Block& block) {
    return allOf(block.threads, [](const Thread& thread) { return thread.wait == Wait::Exited; });
  }

  Thread& current() { return blocks_[rank_].threads[thread_]; }
  // Clusters take turns in which end leads.
  size_t inOrder(size_t position, size_t count) const { return backwards_ ? count - 1 - position : position; }

  void await(Wait wait) {
    current().wait = wait;
    scheduler_ = std::move(scheduler_).resume();
  }

  void runWarp(size_t first_thread) {
    do {
      for (size_t lane = 0; lane < kWarpThreads; ++lane) {
        thread_ = first_thread + inOrder(lane, kWarpThreads);
        Thread& thread = current();
        if (thread.wait == Wait::Condition && thread.condition->holds()) thread.wait = Wait::Nothing;
        if (thread.wait != Wait::Nothing) continue;
        thread.fibre = std::move(thread.fibre).resume();
        resumed_ = true;
        if (failure_) std::rethrow_exception(failure_);
      }
    } while (release(std::span(blocks_[rank_].threads).subspan(first_thread, kWarpThreads), Wait::Warp));
  }

  void runBlock(size_t rank) {
    rank_ = rank;
    Block& block = blocks_[rank];
    if (block.ended) return;
    const size_t warps = block.threads.size() / kWarpThreads;
    do {
      for (size_t warp = 0; warp < warps; ++warp) runWarp(inOrder(warp, warps) * kWarpThreads);
    } while (release(block.threads, Wait::Block));
    if (!hasExited(block)) return;
    if (hopper_) hopper_->endBlock(rank);
    // Another block of the cluster must not read this one's memory any more.
    block.shared.free();
    block.ended = true;
  }

  LaunchShape shape_;
  std::vector<Block> blocks_;
  std::optional<Hopper> hopper_;
  int64_t first_block_;
  bool backwards_;
  size_t rank_ = 0;
  size_t thread_ = 0;
  context::fiber scheduler_;
  // Whether any thread has run in this round.
  bool resumed_ = false;
  std::exception_ptr failure_;
  std::string fault_;
};

}  // namespace

void runGrid(Entry entry, const LaunchShape& shape, const void* arguments) {
  BRAZE_ASSERT(shape.blocks > 0 && shape.blocks % shape.cluster == 0 && shape.cluster <= 8 &&
                   shape.threads % kWarpThreads == 0 && shape.threads <= 1024 &&
                   shape.shared_bytes <= DeviceInfo::h100().shared_memory_per_block,
               "an H100 cannot launch {} blocks of {} threads and {} shared bytes in clusters of {}", shape.blocks,
               shape.threads, shape.shared_bytes, shape.cluster);
  for (int64_t block = 0; block < shape.blocks; block += shape.cluster) Cluster(entry, shape, arguments, block).run();
}

}  // namespace braze::shim
