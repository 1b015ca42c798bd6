#include "braze/device/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>

#include "braze/base/format.h"
#include "braze/device/cuda_driver.h"
#include "braze/device/devices.h"

namespace braze {
namespace {

constexpr int64_t kHostAlignment = 64;

// Keeps recently freed blocks, up to a number of bytes.
class FreedBlocks {
 public:
  FreedBlocks(int64_t most_bytes, std::function<void(void*)> release)
      : most_bytes_(most_bytes), release_(std::move(release)) {}

  void* take(int64_t bytes) {
    const std::lock_guard lock(mutex);
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      if (block->second != bytes) continue;
      void* memory = block->first;
      kept_ -= bytes;
      blocks_.erase(std::next(block).base());
      return memory;
    }
    return nullptr;
  }

  void give(void* memory, int64_t bytes) {
    constexpr size_t kMostBlocks = 256;
    if (bytes > most_bytes_) return release_(memory);
    const std::lock_guard lock(mutex);
    blocks_.emplace_back(memory, bytes);
    for (kept_ += bytes; kept_ > most_bytes_ || blocks_.size() > kMostBlocks; blocks_.pop_front()) {
      release_(blocks_.front().first);
      kept_ -= blocks_.front().second;
    }
  }

  std::mutex mutex;

 private:
  int64_t most_bytes_;
  std::function<void(void*)> release_;
  std::deque<std::pair<void*, int64_t>> blocks_;  // The latest last.
  int64_t kept_ = 0;
};

// malloc would hand large blocks back to the system, and every call would fault them in again.
FreedBlocks& hostBlocks() {
  static FreedBlocks& blocks = *[] {
    // A child must not inherit the lock from a thread that it lacks.
    const auto unlock = [] { hostBlocks().mutex.unlock(); };
    pthread_atfork([] { hostBlocks().mutex.lock(); }, unlock, unlock);
    return new FreedBlocks(int64_t{256} << 20, std::free);
  }();
  return blocks;
}

void freeOnGpu(void* memory, const cuda::Gpu& gpu, Stream stream) {
  const cuda::ContextGuard guard(gpu.context);
  cuda::driver().freeAsync(memory, stream);
}

// The driver's pool takes half as long as a launch. These serve only the default stream, whose order they can rely on.
FreedBlocks& smallGpuBlocks(int index) {
  static auto& all = *[] {
    auto* made = new std::deque<FreedBlocks>;
    for (int i = 0; i < cuda::deviceCount(); ++i)
      made->emplace_back(int64_t{8} << 20, [i](void* memory) { freeOnGpu(memory, cuda::gpu(i), nullptr); });
    return made;
  }();
  return all[index];
}

// Large blocks ask for huge pages, which fault in several times as fast.
void* allocateFresh(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  void* memory = nullptr;
  const bool huge = bytes >= 2 * kHugePage;
  if (posix_memalign(&memory, huge ? kHugePage : kHostAlignment, bytes) != 0) return nullptr;
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

std::shared_ptr<void> allocateOnHost(int64_t bytes) {
  const bool pooled = bytes >= int64_t{64} << 10;
  // Eight sizes to each power of two, so that near sizes share blocks.
  bytes = roundUp(bytes, pooled ? static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 8) : kHostAlignment);
  void* memory = pooled ? hostBlocks().take(bytes) : nullptr;
  if (memory == nullptr) memory = allocateFresh(bytes);
  BRAZE_CHECK(memory != nullptr, "out of memory: cannot allocate {} bytes on the cpu", bytes);
  if (!pooled) return {memory, std::free};
  return {memory, [bytes](void* block) { hostBlocks().give(block, bytes); }};
}

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes, Device device, Stream stream) {
  bytes = std::max<int64_t>(bytes, 1);
  if (!device.isCuda()) return allocateOnHost(bytes);
  const cuda::Gpu& gpu = cuda::gpu(device.index);
  BRAZE_CHECK(gpu.pool != nullptr,
              "{} has no memory pools, so braze cannot allocate there; supply memory through a Host", device);
  // The graph would own the memory, and could be launched only once. The default stream cannot be captured.
  BRAZE_CHECK(stream == nullptr || !isCapturing(device, stream),
              "braze cannot allocate while a CUDA graph is captured; supply memory through a Host");
  bytes = roundUp(bytes, 256);
  FreedBlocks* kept = stream == nullptr && bytes <= int64_t{1} << 20 ? &smallGpuBlocks(device.index) : nullptr;
  void* memory = kept != nullptr ? kept->take(bytes) : nullptr;
  if (memory == nullptr) {
    const cuda::ContextGuard guard(gpu.context);
    const int result = cuda::driver().allocateAsync(&memory, bytes, gpu.pool, stream);
    BRAZE_CHECK(result != cuda::kErrorOutOfMemory, "out of memory: cannot allocate {} bytes on {}", bytes, device);
    cuda::check(result, "allocating memory");
  }
  if (kept != nullptr) return {memory, [kept, bytes](void* block) { kept->give(block, bytes); }};
  return {memory, [&gpu, stream](void* block) { freeOnGpu(block, gpu, stream); }};
}

void copyBytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes) {
  if (!to_device.isCuda() && !from_device.isCuda()) {
    std::memcpy(to, from, bytes);
    return;
  }
  synchronize(from_device);
  const cuda::ContextGuard guard(to_device.isCuda() ? to_device : from_device);
  cuda::check(cuda::driver().copy(to, from, bytes), "copying memory");
  synchronize(to_device);
}

}  // namespace braze
