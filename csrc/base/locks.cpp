#include "braze/base/locks.h"

#include <pthread.h>

#include <chrono>
#include <thread>
#include <utility>

namespace braze {

// Every Mutex that exists, so that a fork can take them all.
struct MutexList {
  using Entry = Mutex::Entry;

  static inline constinit std::mutex mutex;
  static inline constinit Entry* first = nullptr;

  static void unlockUpTo(const Entry* end) {
    for (Entry* each = first; each != end; each = each->next) each->mutex.unlock();
    mutex.unlock();
  }

  static bool tryForAWhile(Entry& wanted) {
    constexpr int kTries = 20;
    for (int i = 0; i < kTries; ++i) {
      if (wanted.mutex.try_lock()) return true;
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return false;
  }

  // A holder may be waiting for one that this has taken already, so it lets go of all when one stays busy.
  static void lockAll() {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      mutex.lock();
      Entry* busy = first;
      while (busy != nullptr && tryForAWhile(*busy)) busy = busy->next;
      if (busy == nullptr) return;
      unlockUpTo(busy);
    }
  }
};

namespace {

uint32_t fork_depth = 0;

void resumeParent() { MutexList::unlockUpTo(nullptr); }

void resumeChild() {
  ++fork_depth;
  MutexList::unlockUpTo(nullptr);
}

[[maybe_unused]] const int kForkWatch = pthread_atfork(MutexList::lockAll, resumeParent, resumeChild);

}  // namespace

uint32_t forkDepth() { return fork_depth; }

Mutex::Mutex() {
  const std::lock_guard lock(MutexList::mutex);
  entry_->next = std::exchange(MutexList::first, entry_.get());
  if (entry_->next != nullptr) entry_->next->previous = entry_.get();
}

Mutex::~Mutex() {
  const std::lock_guard lock(MutexList::mutex);
  (entry_->previous != nullptr ? entry_->previous->next : MutexList::first) = entry_->next;
  if (entry_->next != nullptr) entry_->next->previous = entry_->previous;
}

std::unique_lock<Mutex> delayForks() {
  return std::unique_lock(processWide([] { return Mutex(); }));
}

void WorkMutex::lock() {
  const uint32_t own = fork_depth + 1;
  while (holder_.exchange(own) == own) holder_.wait(own);
}

void WorkMutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

}  // namespace braze
