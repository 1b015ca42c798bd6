#pragma once

#include <string>

#include "shim/shared_memory.h"
#include "shim/warp.h"

namespace braze::shim {

// What a thread waits for.
class Condition {
 public:
  virtual bool holds() const = 0;
  // Completes asynchronous work that this needs, and returns whether there was any. Called once no thread can run.
  virtual bool hasten() const { return false; }
  virtual std::string describe() const = 0;

 protected:
  ~Condition() = default;
};

// A cluster's threads, as seen from the one that runs.
class Threads : public Warp {
 public:
  virtual size_t rank() const = 0;
  virtual SharedMemory& sharedOf(size_t rank) = 0;
  virtual void await(const Condition& condition) = 0;

 protected:
  ~Threads() = default;
};

}  // namespace braze::shim
