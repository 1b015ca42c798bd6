#include "braze/device/threads.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "braze/base/locks.h"

namespace braze {
namespace {

// One thread's share of the work, on a cache line of its own.
struct alignas(64) Share {
  std::atomic<int64_t> taken = 0;
};

}  // namespace

void parallelFor(int64_t count, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  // A child has none of its parent's threads, and OpenMP would wait for them for ever.
  const int64_t threads = count == 1 || forkDepth() > 0 || omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
  if (threads == 1) return body(0, count);
  // A thread starts on a contiguous share, so it streams through memory and finds in its cache what it wrote in the
  // last kernel. Then it helps the others, so that a slow core holds them up only briefly.
  constexpr int64_t kRangesOfAShare = 16;
  std::vector<Share> shares(std::min(count, threads));
  const int64_t sharers = std::ssize(shares);
  const int64_t step = std::max<int64_t>(1, count / (sharers * kRangesOfAShare));
  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed_at = count;
  // The whole team, since libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel
  for (int64_t turn = 0, own = omp_get_thread_num(); turn < sharers && own < sharers; ++turn) {
    const int64_t share = (own + turn) % sharers;
    const int64_t start = count * share / sharers;
    const int64_t end = count * (share + 1) / sharers;
    std::atomic<int64_t>& taken = shares[share].taken;
    while (start + taken.load(std::memory_order_relaxed) < end) {
      const int64_t first = start + taken.fetch_add(step, std::memory_order_relaxed);
      try {
        if (first < end) body(first, std::min(first + step, end));
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (first < failed_at) failure = std::current_exception();
        failed_at = std::min(failed_at, first);
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace braze
