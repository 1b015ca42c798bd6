// The GPUs, and the contexts in which work on them runs.
#pragma once

#include "braze/base/device.h"
#include "braze/base/locks.h"
#include "braze/device/cuda_driver.h"

namespace braze::cuda {

// Modules, graphs and the default stream belong to one context, and a green one has only some of the multiprocessors.
struct Context {
  Handle handle = nullptr;
  // 0 for a GPU's primary context, the one that the CUDA runtime and PyTorch use. Each other has its own.
  int64_t number = 0;
  // Of infoOf().
  mutable Lazy<DeviceInfo> info;
};

// What braze keeps for each GPU.
struct Gpu {
  int device = 0;
  Context primary;
  // Null where the GPU has no pools, as some virtual ones.
  Handle pool = nullptr;
  // Without what depends on the context.
  DeviceInfo info;
  std::string name;

  explicit Gpu(int index);
};
const Gpu& gpu(int index);

// Where this thread's work on a GPU goes: the current context if it is that GPU's, and else the primary one.
const Context& contextOf(Device device);

// The number of this thread's current context, or 0 if braze has not opened its GPU. It never starts the driver.
int64_t callersContextNumber();

// Makes a context current until this ends.
class ContextGuard {
 public:
  explicit ContextGuard(const Context& context);
  explicit ContextGuard(Device device) : ContextGuard(contextOf(device)) {}
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  bool pushed_ = false;
};

}  // namespace braze::cuda
