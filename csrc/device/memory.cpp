#include "braze/device/memory.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>

#include "braze/base/format.h"
#include "braze/device/cuda_context.h"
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
    const std::lock_guard lock(mutex_);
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
    const std::lock_guard lock(mutex_);
    blocks_.emplace_back(memory, bytes);
    for (kept_ += bytes; kept_ > most_bytes_ || blocks_.size() > kMostBlocks; blocks_.pop_front()) {
      release_(blocks_.front().first);
      kept_ -= blocks_.front().second;
    }
  }

 private:
  Mutex mutex_;
  int64_t most_bytes_;
  std::function<void(void*)> release_;
  std::deque<std::pair<void*, int64_t>> blocks_;  // The latest last.
  int64_t kept_ = 0;
};

// malloc would hand large blocks back to the system, and every call would fault them in again.
FreedBlocks& hostBlocks() {
  return processWide([] { return FreedBlocks(int64_t{256} << 20, std::free); });
}

void freeOnGpu(void* memory, const cuda::Gpu& gpu, const cuda::Context& context, Stream stream) {
  if (cuda::isInherited()) return;
  // A context that the caller has left may be gone, and its streams too. Waiting for the primary one waits for all
  // green ones.
  const bool left = context.number != 0 && context.number != cuda::callersContextNumber();
  const cuda::ContextGuard guard(left ? gpu.primary : context);
  if (left) {
    const std::shared_lock no_capture(cuda::captureMutex());
    cuda::driver().contextSynchronize();
  }
  cuda::driver().freeAsync(memory, left ? nullptr : stream);
}

// The driver's pool takes half as long as a launch. These serve only the primary context's default stream, whose order
// they can rely on.
FreedBlocks& smallGpuBlocks(int index) {
  auto& all = processWide([] { return std::vector<Lazy<FreedBlocks>>(cuda::deviceCount()); });
  return all[index].get([&] {
    return FreedBlocks(int64_t{8} << 20,
                       [&gpu = cuda::gpu(index)](void* memory) { freeOnGpu(memory, gpu, gpu.primary, nullptr); });
  });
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
  const cuda::Context& context = cuda::contextOf(device);
  FreedBlocks* kept =
      context.number == 0 && stream == nullptr && bytes <= int64_t{1} << 20 ? &smallGpuBlocks(device.index) : nullptr;
  void* memory = kept != nullptr ? kept->take(bytes) : nullptr;
  if (memory == nullptr) {
    const cuda::ContextGuard guard(context);
    const int result = cuda::driver().allocateAsync(&memory, bytes, gpu.pool, stream);
    BRAZE_CHECK(result != cuda::kErrorOutOfMemory, "out of memory: cannot allocate {} bytes on {}", bytes, device);
    cuda::check(result, "allocating memory");
  }
  if (kept != nullptr) return {memory, [kept, bytes](void* block) { kept->give(block, bytes); }};
  return {memory, [&gpu, &context, stream](void* block) { freeOnGpu(block, gpu, context, stream); }};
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
