// Locks that a forked child can take. It has only the thread that forked, so it would wait for ever for a std::mutex, a
// std::once_flag or a function's static that another thread was holding.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace braze {

// How many forks lie between the program's start and this process.
uint32_t forkDepth();

// For data that a child must find whole: a fork waits until it is free. Its holder must not run the caller's code,
// which may need a lock that the forking thread has, such as Python's.
class Mutex {
 public:
  Mutex();
  ~Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { entry_->mutex.lock(); }
  void unlock() { entry_->mutex.unlock(); }

 private:
  friend struct MutexList;

  // On the heap, since a child reuses the stacks of the threads that it lacks.
  struct Entry {
    std::mutex mutex;
    Entry* previous = nullptr;
    Entry* next = nullptr;
  };
  std::unique_ptr<Entry> entry_ = std::make_unique<Entry>();
};

// Makes a fork in another thread wait while the result is held.
std::unique_lock<Mutex> delayForks();

// For long work that leaves nothing half changed: a fork does not wait, and the child finds it free.
class WorkMutex {
 public:
  void lock();
  void unlock();

 private:
  // 0, or one more than the forkDepth() of the process that took it.
  std::atomic<uint32_t> holder_ = 0;
};

// A value that one thread makes while the others wait. It is tried again after an exception, and in a child that was
// forked meanwhile. It is never destroyed: a static with a destructor has a lock of its own.
template <typename T>
class StaticLazy {
 public:
  template <typename Make>
  T& get(const Make& make) {
    if (T* value = find()) return *value;
    const std::lock_guard lock(mutex_);
    if (find() == nullptr) value_.store(new T(make()), std::memory_order_release);
    return *find();
  }

  // Null until it is made.
  T* find() const { return value_.load(std::memory_order_acquire); }

 private:
  std::atomic<T*> value_ = nullptr;
  WorkMutex mutex_;
};

// The same for a member, which ends with its owner.
template <typename T>
class Lazy : public StaticLazy<T> {
 public:
  ~Lazy() { delete this->find(); }
};

// In place of a function's static: what this lambda returned the first time.
template <typename Make>
auto& processWide(const Make& make) {
  static constinit StaticLazy<decltype(make())> value;
  return value.get(make);
}

}  // namespace braze
