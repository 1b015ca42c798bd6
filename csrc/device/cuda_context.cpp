#include "braze/device/cuda_context.h"

#include <limits>
#include <map>
#include <vector>

#include "braze/base/format.h"

namespace braze::cuda {
namespace {

constinit StaticLazy<std::vector<Lazy<Gpu>>> gpus;

struct CallersContexts {
  Mutex mutex;
  // With the driver's id, since a new context may get the address of one that was destroyed.
  std::map<std::pair<Handle, uint64_t>, Context> known;
};

// The current context and its GPU. Both are null if there is none, or if that GPU is not open.
std::pair<const Context*, const Gpu*> findCurrent() {
  Handle handle = nullptr;
  if (gpus.find() == nullptr || isInherited() || driver().contextGetCurrent(&handle) != 0 || handle == nullptr)
    return {};
  for (const Lazy<Gpu>& each : *gpus.find()) {
    if (const Gpu* open = each.find(); open != nullptr && open->primary.handle == handle) return {&open->primary, open};
  }
  int device = 0;
  uint64_t id = 0;
  if (driver().contextGetDevice(&device) != 0 || driver().contextGetId(handle, &id) != 0) return {};
  for (const Lazy<Gpu>& each : *gpus.find()) {
    if (each.find() == nullptr || each.find()->device != device) continue;
    CallersContexts& contexts = processWide([] { return CallersContexts(); });
    const std::lock_guard lock(contexts.mutex);
    const auto [entry, is_new] = contexts.known.try_emplace({handle, id});
    if (is_new) {
      entry->second.handle = handle;
      entry->second.number = std::ssize(contexts.known);
    }
    return {&entry->second, each.find()};
  }
  return {};
}

}  // namespace

Gpu::Gpu(int index) {
  check(driver().deviceGet(&device, index), "opening the GPU");
  check(driver().primaryContextRetain(&primary.handle, device), "opening the GPU");
  const auto attribute = [&](int id) {
    int value = 0;
    check(driver().deviceGetAttribute(&value, id, device), "describing the GPU");
    return value;
  };
  info = {DeviceType::Cuda, attribute(kDeviceMultiprocessorCount),
          10 * attribute(kDeviceCapabilityMajor) + attribute(kDeviceCapabilityMinor),
          attribute(kDeviceSharedMemoryOptIn), 16};
  if (info.compute_capability >= 90 && attribute(kDeviceClusterLaunch) == 0) info.resident_clusters.emplace();
  char text[256] = {};
  check(driver().deviceGetName(text, sizeof(text) - 1, device), "describing the GPU");
  name = text;
  if (attribute(kDeviceMemoryPools) == 0) return;
  // A pool of our own, which keeps freed memory, so that a steady call never asks the system for more.
  const ContextGuard guard(primary);
  const PoolProperties properties{kAllocationPinned, 0, kLocationDevice, index};
  check(driver().poolCreate(&pool, &properties), "creating a memory pool");
  uint64_t kept = std::numeric_limits<uint64_t>::max();
  check(driver().poolSetAttribute(pool, kPoolReleaseThreshold, &kept), "creating a memory pool");
}

const Gpu& gpu(int index) {
  driver();
  BRAZE_CHECK(0 <= index && index < deviceCount(), "there is no device cuda:{}; this machine has {}", index,
              deviceCount());
  return gpus.get([] { return std::vector<Lazy<Gpu>>(deviceCount()); })[index].get([&] { return Gpu(index); });
}

const Context& contextOf(Device device) {
  const Gpu& wanted = gpu(device.index);
  const auto [context, owner] = findCurrent();
  return owner == &wanted ? *context : wanted.primary;
}

int64_t callersContextNumber() {
  const Context* context = findCurrent().first;
  return context != nullptr ? context->number : 0;
}

ContextGuard::ContextGuard(const Context& context) {
  Handle current = nullptr;
  // A failure here shows in the call that follows, and this also runs in destructors.
  pushed_ = driver().contextGetCurrent(&current) == 0 && current != context.handle &&
            driver().contextPush(context.handle) == 0;
}

ContextGuard::~ContextGuard() {
  Handle popped = nullptr;
  if (pushed_) driver().contextPop(&popped);
}

}  // namespace braze::cuda
